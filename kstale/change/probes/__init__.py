"""`lag --probe`: timing the built-in controllers with objects that are made for the purpose.

`objects.py` has those objects, and `prober.py` creates and removes them.
"""
