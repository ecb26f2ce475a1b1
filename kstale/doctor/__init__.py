"""Every check at once, from one scan."""

CHECKS = ("apiservices", "webhooks", "lag", "controllers", "progress", "finalizers", "owners")
