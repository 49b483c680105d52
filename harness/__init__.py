"""Replays recorded agent sessions on local models and reports what their context costs."""
