"""The ownership graph, its trees, and the audit of its references."""
