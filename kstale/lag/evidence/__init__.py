"""One file for each kind of evidence about lag."""
