"""The control plane's Leases."""

import pytest

from kstale.lag.evidence.leases import check_control_plane_leases
from tests.unit.in_memory import ago, body, view_of


def lease(name, holder, age, namespace="shop"):
    spec = {"holderIdentity": holder, "renewTime": ago(age), "leaseDurationSeconds": 15}
    return body("Lease", name, namespace=namespace, spec=spec)


@pytest.mark.parametrize(
    ("holder", "age", "status"),
    [("a", 2, "fresh"), ("a", 600, "stale"), ("", 2, "behind"), ("", 600, "stale")],
)
def test_the_schedulers_lease_is_stale_once_no_handover_can_explain_it(holder, age, status):
    view = view_of(lease("kube-scheduler", holder, age, "kube-system"))
    assert [(r.name, r.status) for r in check_control_plane_leases(view, 5).items] == [
        ("kube-scheduler", status)
    ]
