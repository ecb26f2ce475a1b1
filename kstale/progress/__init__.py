"""Has a controller answered, does its status agree with the objects, and since when.

A controller computes its status from its cache, so a status is a copy of that cache which anyone
may read. `rules/` holds each status against the objects that it counts, `following.py` watches the
disagreements to see which last, and `generations.py` does the same for the specs of any type.
Nothing here names a cause: `lag` does that, and `why` shows the same disagreements.
"""
