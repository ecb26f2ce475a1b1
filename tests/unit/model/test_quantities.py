"""Kubernetes' quantities."""

from kstale.model.quantities import quantity


def test_sizes_compare_across_units():
    assert quantity("1Gi") == quantity("1024Mi") > quantity("1G") == quantity("1e9") > quantity("x")
