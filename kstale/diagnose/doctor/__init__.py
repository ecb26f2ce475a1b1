"""`kstale doctor`: every check at once, from one scan. It judges nothing itself.

`examination.py` asks the other commands' packages on one View. `screening.py` picks what to ask
`why` about. Each answer becomes a `Complaint`, `grouping.py` makes one `Problem` of those that
share a root cause, and each check sums up its part in a line.
"""

CHECKS = (
    *("nodes", "apiservices", "webhooks", "lag"),
    *("controllers", "progress", "finalizers", "owners"),
)
