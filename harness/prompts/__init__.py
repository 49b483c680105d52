"""A request to token ids and the section that owns each span; text to tool calls."""
