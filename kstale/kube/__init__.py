"""Reaching the API server: credentials, HTTP, discovery, reads and writes."""
