"""`lag` on a cluster under a steady stream of writes."""

import pytest

from tests.cluster.reports import findings, stale_rows
from tests.sandbox.churn import Churn
from tests.sandbox.plane import ControlPlane
from tests.sandbox.shop import Shop

# On a share of one core, the control plane really does fall behind these writes.
pytestmark = pytest.mark.alone


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(holdable=True) as running, running.scheduler(leader_election=True):
        yield running


@pytest.fixture
def shop(stage):
    with Shop(stage) as running:
        yield running


def test_a_busy_cluster_raises_no_alarm(kstale, shop, as_reader):
    """The benchmark has 100 runs, and reports the rate of writes."""
    with Churn(shop, seed=1) as churn:
        for _ in range(8):
            churn.wait_for_writes(40)
            result = kstale.json("lag", *as_reader)
            assert (result.code, stale_rows(result)) == (0, set()), result.out


def test_a_held_pod_watch_is_found_in_a_busy_cluster_too(plane, kstale, shop, as_reader):
    with Churn(shop, seed=2) as churn:
        churn.wait_for_writes(100)
        with plane.manager_watches.holding("pods"):
            churn.wait_for_writes(100)
            result = kstale.json("lag", *as_reader)
    assert findings(result) == [("InformerStale", "kube-controller-manager")], result.out
    assert "has not seen a Pod change" in result.report["findings"][0]["message"]
