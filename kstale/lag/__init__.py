"""How far controllers trail the API server, and why.

`monitor.py` runs the rounds. In each, `gathering.py` collects `evidence/` into Measurements, and
`decision.py` turns those into rows and findings without reading anything more. The causes are in
`diagnosis/`. `why`, `doctor` and `controllers` quote the same findings. `routes.py` is the
command of that name.
"""
