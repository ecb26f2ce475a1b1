"""Bytes as a network delivers them: cut at any place."""

from itertools import pairwise

from hypothesis import strategies as st

cuts = st.lists(st.integers(0, 2000))


def chunked(data, positions):
    edges = [0, *sorted(positions), len(data) + 2001]
    return [data[start:end] for start, end in pairwise(edges)]
