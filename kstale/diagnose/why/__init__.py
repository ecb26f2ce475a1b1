"""`kstale why`: why an object is not as it was asked to be.

`explanation.py` reads again until each wait is old enough to judge. On each reading `tracer.py`
follows the object down through what it owns, with the rule in `rules/` for each type. A rule
returns an `Assessment`: a state, and the chain of causes behind it.
"""
