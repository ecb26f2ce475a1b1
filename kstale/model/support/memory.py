"""Tuning Python's cycle collector."""

import gc


def collect_rarely() -> None:
    """Run the collector less often, since a scan makes many lasting objects and few cycles."""
    gc.set_threshold(50_000, 20, 100)
