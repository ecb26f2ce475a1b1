"""Pieces that know nothing of the cluster."""
