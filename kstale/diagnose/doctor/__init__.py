"""`kstale doctor`: every check at once, from one scan. It judges nothing itself.

`examination.py` asks the other commands' packages on one View. `progress.py` picks what to ask
`why` about. `problems.py` makes one `Problem` of the complaints that share a root cause,
`known.py` sets the known ones aside, and `checks.py` sums up each check in a line.
"""

CHECKS = (
    *("nodes", "apiservices", "webhooks", "lag"),
    *("controllers", "progress", "finalizers", "owners"),
)
