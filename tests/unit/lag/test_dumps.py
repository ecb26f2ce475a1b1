"""`lag --from` says only what a dump's timestamps prove, or what a snapshot recorded."""

import json
from pathlib import Path

import pytest

from tests.cluster.reports import findings, stale_rows, verdict
from tests.sandbox.running import Kstale
from tests.unit.controllers.progress.test_rules import TWO_READY, endpoints, pod
from tests.unit.in_memory import ago, body

RELEASED = Path(__file__).parents[2] / "release" / "snapshot-1.tar.gz"


@pytest.fixture
def kstale(tmp_path):
    return Kstale(tmp_path)


def dump(kstale, *bodies, renewed=1):
    def lease(name, age):
        spec = {"holderIdentity": "a", "renewTime": ago(age), "leaseDurationSeconds": 15}
        return body("Lease", name, namespace="kube-system", spec=spec)

    items = [*bodies, lease("kube-controller-manager", renewed), lease("clock", 0)]
    (kstale.home / "dump.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    )
    return "--from", "dump.json"


def test_an_endpoint_that_outlives_its_pods_readiness_is_stale(kstale):
    result = kstale.json("lag", *dump(kstale, *endpoints(True), pod("p", ready=False, since=900)))
    assert (result.code, stale_rows(result)) == (1, {("endpointslice", "pods", "InformerStale")})
    assert result.items[0]["lagSeconds"] == 900


@pytest.mark.parametrize(
    ("pods", "code"),
    [
        ([{}, {"ready": False, "since": 500}], 1),
        # The ReplicaSets may have been listed before that.
        ([{}, {"ready": False, "since": 60}], 3),
        # The dump may lack the other Pod.
        ([{}], 3),
        ([{}, {}], 3),
    ],
)
def test_only_an_old_dated_miss_counts_and_no_dump_is_an_all_clear(kstale, pods, code):
    source = dump(
        kstale, TWO_READY, *(pod(f"p{n}", TWO_READY, **each) for n, each in enumerate(pods))
    )
    assert kstale("lag", *source).code == code
    why = verdict(kstale.json("why", "replicaset/web", "-n", "shop", *source))
    assert (why[2] == "InformerStale") == (code == 1)


@pytest.mark.parametrize(
    ("renewed", "found"), [(100, []), (3600, [("ControllerDown", "kube-controller-manager")])]
)
def test_a_lease_has_lapsed_only_if_the_dump_cannot_have_taken_that_long(kstale, renewed, found):
    assert findings(kstale.json("lag", *dump(kstale, renewed=renewed))) == found


def test_a_snapshot_of_the_first_format_opens_with_its_rows(kstale):
    result = kstale.json("lag", "--from", RELEASED)
    assert (result.code, result.watch_caches["pods"]["status"]) == (3, "fresh")
    assert "kstale_lag_verdict" in kstale("lag", "--from", RELEASED, "-oprometheus").out


@pytest.mark.parametrize("command", ["lag", "doctor"])
def test_a_snapshot_does_not_speak_of_what_can_be_reached_from_here(kstale, command):
    gaps = kstale.json(command, "--from", RELEASED).report["gaps"]
    (message,) = (gap["message"] for gap in gaps if gap["reason"] == "NoEvidence")
    assert message.startswith("the snapshot recorded no evidence")
