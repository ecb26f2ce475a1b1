"""Reading a cluster or a dump.

A `Reader` fetches, and a `View` is one cached reading over it. Code that decides sees only a View,
whose every answer is a value, MISSING or a Gap. `dumps/` reads files, and `metrics/` reads the
controllers' metrics.
"""
