"""Controller metrics, and the places they come from."""
