"""The only code that writes.

`plans/` decides what to write, `engine/` runs every plan in the same way, and `journal/` reads back
what earlier runs recorded.
"""
