"""Every field of a report is published in its JSON, unless it carries this metadata.

A class that publishes properties too lists all its names in `PUBLISHED` instead.
"""

INTERNAL = {"internal": True}
