"""Kubernetes' quantities."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kstale.model.quantities import quantity


def test_sizes_compare_across_units():
    assert quantity("1Gi") == quantity("1024Mi") > quantity("1G") == quantity("1e9") > quantity("x")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("100n", "0.0000001"),
        ("500u", "0.0005"),
        ("1e-3", "0.001"),
        (".5", "0.5"),
        ("5.", "5"),
        ("+1Gi", "1073741824"),
        ("-250m", "-0.25"),
        ("1E", "1e18"),
        ("1E+3", "1000"),
        ("2Ei", str(2**61)),
        *((text, "0") for text in ("", ".", "1ki", "1e", "Gi", "NaN", "None", "1e9999")),
    ],
)
def test_each_form_is_read_exactly(text, value):
    assert quantity(text) == Decimal(value)


@given(st.integers(0, 10**6), st.integers(0, 10**6))
def test_amounts_add_up_exactly_whatever_their_unit(used, asked):
    assert quantity(f"{used}m") + quantity(f"{asked}000u") == quantity(f"{used + asked}e-3")
