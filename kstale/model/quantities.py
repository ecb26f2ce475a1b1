"""Sizes as Kubernetes writes them."""

from decimal import Decimal

_MOST_DIGITS = 1000


def quantity(text: str) -> Decimal:
    """Parse a quantity, such as 10Gi, 500m or 1e-3, exactly. Anything else counts as 0.

    The kubernetes package takes a quarter of a second to import. So a plain number does without
    it, and a caller that only asks whether two are equal should compare their text first.
    """
    if text.isascii() and text.isdecimal():
        return Decimal(text)
    from kubernetes.utils import parse_quantity

    try:
        amount: Decimal = parse_quantity(text)
    except ValueError:
        return Decimal(0)
    return amount if amount.is_finite() and abs(amount.adjusted()) < _MOST_DIGITS else Decimal(0)
