"""Tool definitions: reading them, the catalogue, and making twins."""
