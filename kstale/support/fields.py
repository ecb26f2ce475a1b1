"""Every field of a report is published in its JSON, unless it carries this metadata."""

INTERNAL = {"internal": True}
