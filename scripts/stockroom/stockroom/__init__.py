"""Stock, prices and orders for a small shop."""
