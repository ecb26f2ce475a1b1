"""`kstale owners`: the audit of owner references, and the trees.

Both read the graph that `graph/` builds. `audit.py` says what the garbage collector will do about
each bad reference, and `trees.py` reads what a tree draws.
"""
