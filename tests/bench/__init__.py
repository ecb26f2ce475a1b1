"""`make bench`: kstale beside its baselines, on a large cluster."""
