"""Finding the controller that serves a type or removes a finalizer, and whether it works.

Every command asks `finder.py`, which takes three steps: `identify.py` picks the workloads that
could be the controller, `evidence.py` gathers what is known about them, and `judge.py`, a pure
function, turns that into a state. docs/methods/controllers.md explains the method.

All three build on `progress/`, which finds the work that is waiting for a controller. That work is
evidence of whether the controller runs.
"""
