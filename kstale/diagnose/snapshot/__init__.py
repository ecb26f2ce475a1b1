"""Writing a snapshot, and answering from one what only a live cluster could.

A snapshot keeps only the fields in `allowed.py`, so that it can be shared.
"""
