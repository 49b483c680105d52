"""Tests of stockroom."""
