"""Rows to and from a run folder; data frames; intervals."""
