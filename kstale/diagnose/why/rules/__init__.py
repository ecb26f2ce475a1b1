"""A rule for each type that needs its own, and `statuses.py` for all others.

A rule takes the tracer and one object, and returns an `Assessment`. `table.py` says which type
gets which. The other files are what several rules share: `unseen.py` for an object that nobody acts
on, `references.py` for a name that leads nowhere, and `writers.py`, `overruns.py` and
`deadlocks.py` for the faults that show only over time.
"""
