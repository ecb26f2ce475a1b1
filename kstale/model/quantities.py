"""Sizes as Kubernetes writes them."""

import re
from decimal import Decimal

_POWERS_OF_1000 = {"n": -3, "u": -2, "m": -1, "": 0, "k": 1, "M": 2, "G": 3, "T": 4, "P": 5, "E": 6}
_FACTORS = {suffix: Decimal(1000) ** power for suffix, power in _POWERS_OF_1000.items()}
_FACTORS |= {f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", start=1)}
_QUANTITY = re.compile(r"([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:([eE][-+]?[0-9]{1,3})|([A-Za-z]*))")


def quantity(text: str) -> Decimal:
    """Parse a quantity, such as 10Gi, 500m or 1e-3, exactly. Anything else counts as 0."""
    match = _QUANTITY.fullmatch(text)
    if match is None:
        return Decimal(0)
    number, exponent, suffix = match.groups("")
    return Decimal(number + exponent) * _FACTORS.get(suffix, 0)
