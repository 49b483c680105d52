"""Running servers: one HTTP client, and what each kind of server does differently."""

TIMEOUT_SECONDS = 1800.0
"""For one request. A cold prompt of 128k tokens can take a large model many minutes."""
