"""A pass-through proxy that saves what an agent sends to a model server."""
