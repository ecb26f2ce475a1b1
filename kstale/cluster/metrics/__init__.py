"""Controller metrics, and the places they come from.

A URL, a Pod and a Prometheus are each a `Source` of `Scrape`s, so `lag` and `routes` need not know
which they read.
"""
