"""`kstale routes`: how often the cloud route controller syncs.

It is apart from `lag` because it measures a cost, not a delay, from the same metrics sources.
"""
