"""Who serves a type or removes a finalizer, and whether it works.

Every command asks `finder.py`, which takes three steps: `identify.py` picks the workloads that can
be it, `evidence.py` gathers what is known of them into a value, and `judge.py`, a pure function,
turns that into a state. docs/controllers.md explains the method.

`progress/` lies below all that. It finds the work that waits for a controller, which is evidence
about whether the controller runs.
"""
