"""The Python interface. Users import its names from `harness` itself."""
