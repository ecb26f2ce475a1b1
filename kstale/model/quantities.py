"""Sizes as Kubernetes writes them."""

import re

_FACTORS = {
    "": 1,
    "m": 0.001,
    **{letter: 1000 ** (power + 1) for power, letter in enumerate("kMGTPE")},
    **{f"{letter}i": 1024 ** (power + 1) for power, letter in enumerate("KMGTPE")},
}


def quantity(text: str) -> float:
    """Such as 10Gi or 1e9. What is no quantity counts as 0."""
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]*)?(?:[eE][0-9]{1,2})?)([A-Za-z]*)", text)
    return float(match[1]) * _FACTORS.get(match[2], 0) if match else 0
