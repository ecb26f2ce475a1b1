"""One file for each type that `why` knows, and `any_type.py` for all the others.

Each has a function under `@rule`, which takes a `Case` and returns an `Assessment`. `registry.py`
explains the decorator, and `jobs.py` is a good file to read first.
"""
