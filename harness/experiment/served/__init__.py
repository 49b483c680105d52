"""Runs a plan against a server that someone else started."""
