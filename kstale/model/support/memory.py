"""Tuning Python's cycle collector."""

import gc


def collect_rarely() -> None:
    """A scan makes many lasting objects and few cycles, so the default passes find nothing."""
    gc.set_threshold(50_000, 20, 100)
