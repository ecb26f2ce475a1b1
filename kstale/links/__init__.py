"""How objects refer to one another: ownership and storage, the audit, and trees."""
