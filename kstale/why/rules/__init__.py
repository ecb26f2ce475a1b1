"""A rule for each type that needs its own, and `statuses.py` for all others.

A rule takes the tracer and one object, and returns an `Assessment`. `why/tracer.py` says which
type gets which. `unseen.py` is what they share when nobody acts on an object.
"""
