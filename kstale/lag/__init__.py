"""How far controllers trail the API server."""
