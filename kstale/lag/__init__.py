"""How far controllers trail the API server, and why.

A *round* is one measurement of the cluster, and `monitor.py` runs it. The files in `evidence/` make
*rows*, each of which says how fresh one cache or controller is for one type. `decision.py` then
adds *findings*, each of which names the cause of some stale rows.
The causes are in `diagnosis/`. `why`, `doctor` and `controllers` quote the same findings.
`routes.py` is the command of that name.
"""
