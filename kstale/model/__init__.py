"""The things that kstale reasons about, with no I/O.

That is objects and types, the two ways in which a read can fail, causes with their remedies, the
one reading of a status, and the time limits.
"""
