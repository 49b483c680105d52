"""Token ids to seconds, bytes, logits and text, in a worker process."""
