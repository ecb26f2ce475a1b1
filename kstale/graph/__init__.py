"""How objects refer to one another: ownership, and every other link.

Explanations, delete previews and trees all use this package, so a question such as "who uses this
claim" is answered in one place. Most links are one line in `declarations.py`.
"""
