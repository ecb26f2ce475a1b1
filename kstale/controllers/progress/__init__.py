"""Whether controllers keep up: have they seen each spec, and is each status correct?

This package looks only at the objects, not at the controllers. `specs.py` has the one rule for
whether a spec has been seen, and `work.py` describes what waits: a new object, a change or a
deletion. A controller *answers* when it writes a status or otherwise acts on the object.

A controller computes its status from its cache, so a status shows what that cache holds. `rules/`
compares each built-in status with the objects that it counts, and `following.py` watches the
disagreements to see which last. `missed.py` does the like for an operator's objects and their
children. Nothing here names a cause.
"""
