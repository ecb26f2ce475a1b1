"""From typed words to flags and arguments."""
