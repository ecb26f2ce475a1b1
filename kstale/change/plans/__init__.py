"""What each command that writes wants written.

A planner is a function from a View to a Plan. It sends nothing, so that the engine can call it
again on a new reading, just before the first write.
"""
