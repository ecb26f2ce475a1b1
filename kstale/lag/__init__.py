"""How far controllers trail the API server, and why.

`monitor.py` runs one round. It gathers each kind of evidence from `evidence/` into Measurements,
and `decision.py` turns those into rows and findings without reading anything more. The causes are
in `diagnosis/`. `why`, `doctor` and `controllers` quote the same findings.
"""
