"""Previewing a delete, sending it, and following its cascade."""
