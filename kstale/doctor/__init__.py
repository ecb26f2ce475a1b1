"""`kstale doctor`: every check at once, from one scan.

`examination.py` asks the other commands' packages on one View, and each check sums up one answer.
"""

CHECKS = ("apiservices", "webhooks", "lag", "controllers", "progress", "finalizers", "owners")
