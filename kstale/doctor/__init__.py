"""Every check at once, from one scan."""
