"""`kstale why`: why an object is not as it was asked to be.

`explanation.py` reads the cluster again until each wait is old enough to judge. On each reading,
`tracer.py` makes a `Case` of the object and hands it to its type's rule, in `rules/`. The rule may
ask about other objects in turn, and returns an `Assessment`: a state, and the causes behind it.
"""
