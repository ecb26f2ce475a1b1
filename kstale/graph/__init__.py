"""How objects refer to one another: ownership, and every other link.

Explanations, delete previews and trees all ask here, so "who uses this claim" is written once.
Most links are one line in `declarations.py`.
"""
