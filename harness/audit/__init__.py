"""Sessions to findings: where the window goes, why the cache missed, and what to cut."""
