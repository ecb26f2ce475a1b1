"""Reading a snapshot, or any other dump of a cluster. docs/methods/files.md has the limits."""
