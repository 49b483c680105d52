"""A Session and a Condition to the requests an agent would send. Pure."""
