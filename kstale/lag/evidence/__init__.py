"""One file for each kind of evidence about lag.

Each makes rows that stand alone. `gathering.py` calls them, and `diagnosis/` names the causes.
"""
