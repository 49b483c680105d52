"""Arithmetic shared by all commands: cache reuse, time from a profile, memory from a shape."""
