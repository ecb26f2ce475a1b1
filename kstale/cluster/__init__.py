"""Reading a cluster or a dump.

A `Reader` fetches objects. A `View` caches what a Reader returns, and so is one *reading*: one look
at the cluster. Code that diagnoses sees only a View, whose every answer is a value, MISSING (it
does not exist) or a Gap (it could not be read). `dumps/` reads files, and `metrics/` reads the
controllers' metrics.
"""
