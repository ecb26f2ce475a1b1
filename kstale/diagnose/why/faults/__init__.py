"""Faults that are too long for one rule's file, or that several types can have.

A function here takes a `Case`, and usually returns an `Assessment`, or None if the fault is absent.
"""
