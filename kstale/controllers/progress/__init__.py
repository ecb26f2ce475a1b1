"""Has a controller answered, does its status agree with the objects, and since when.

It looks only at the objects, and knows no controller. `specs.py` has the one rule for whether a
spec has been seen, and `work.py` describes what waits: a new object, a change or a deletion.

A controller computes its status from its cache, so a status is a copy of that cache which anyone
may read. `rules/` holds each built-in status against the objects that it counts, and `following.py`
watches the disagreements to see which last. Nothing here names a cause.
"""
