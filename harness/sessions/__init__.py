"""An agent's file to a Session."""
