"""Writing a snapshot, and answering from one what only a live cluster could."""
