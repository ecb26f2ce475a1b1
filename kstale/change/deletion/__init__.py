"""What a delete will do, before it is sent.

`collector.py` models the garbage collector. `preview.py` runs that model over the objects around
the targets, `risks.py` lists the harm beyond them, and `waves.py` orders the deletes.
"""
