"""Running a plan: rehearse, show, confirm, decide again, record, write and verify.

`executor.py` has that order. `requests.py` has every request that can change a cluster.
"""
