"""Pieces that know nothing of the cluster: durations, files, threads, signals and wording.

Every other package may import these, and they import no other.
"""
