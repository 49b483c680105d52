"""Makes the synthetic data in scenarios/data. Not shipped."""
