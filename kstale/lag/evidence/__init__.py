"""One file for each kind of evidence about lag.

Most of them make rows. `strain.py`, `suspects.py` and `operator_metrics.py` only gather facts about
what is already stale. `monitor.py` runs the checks, and `diagnosis/` names the causes.
"""
