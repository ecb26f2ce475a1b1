"""Who removes a finalizer, and whether it works."""
