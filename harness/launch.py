"""Starting one of our modules in a new Python process."""

import json
import sys


def python_command(module: str, *arguments: str) -> list[str]:
    """Runs `main` of the module with our import path. Unlike multiprocessing, never imports our caller."""
    code = f"import sys, json; sys.path[:] = json.loads(sys.argv.pop()); import {module}; {module}.main()"
    # -P keeps a stray json.py in the working directory from being run.
    return [sys.executable, "-P", "-c", code, *arguments, json.dumps([str(entry) for entry in sys.path])]
