"""Reports as text, JSON and graphs."""
