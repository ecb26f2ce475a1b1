"""How objects refer to one another: ownership and other links, the audit, and trees."""
