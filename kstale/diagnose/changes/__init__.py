"""What changed just before a fault: who edited what, and how to undo it.

`leads.py` looks at the objects of a fault and at all that they are linked to. `rollouts.py`
compares a workload's last two revisions, and `undoing.py` knows who deployed an object. A change is
only a lead: it is never given as the cause, and what cannot be read for it is no gap.
"""
