"""`kstale finalizers`: why an object does not go.

`diagnosis.py` picks what is stuck. `tracer.py` asks, for each finalizer, the rule in `rules/` what
still holds it, and follows each holder in turn. A finalizer that nothing holds waits for its
controller. Nothing here writes: `change/plans/repair.py` acts on these causes.
"""
