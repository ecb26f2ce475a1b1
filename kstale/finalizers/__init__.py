"""Stuck deletions: finding them, tracing their causes, and repairing them."""
