"""Reading a snapshot, or any other dump of a cluster. docs/dumps.md has the limits."""
