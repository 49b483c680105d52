"""A scenario to a plan, and the loops that measure it."""
