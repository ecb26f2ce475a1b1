"""`lag` on an operator that has missed a change to a child: rights, metrics and every format."""

import json

import pytest

from tests.cluster.reports import PATIENT, only_finding, stale_rows
from tests.sandbox.kubelet import Kubelet
from tests.sandbox.pod_runner import running_pods, set_phase
from tests.sandbox.processes import eventually
from tests.sandbox.running import read_until
from tests.sandbox.servers import ApiProxy, serving
from tests.sandbox.staging import Stage, name_of, seconds_pass
from tests.sandbox.stores import Stores
from tests.sandbox.workloads import has_status, pods_in

SOON = "--threshold=1s"
IDLE_QUEUE = 'workqueue_depth{name="stores"} 0\n'


@pytest.fixture(scope="module")
def stage(plane):
    return Stage(plane.api)


@pytest.fixture(scope="module")
def operator(plane, stage):
    arguments = ["--metrics-bind-address=:8443"]
    with running_pods(stage), Stores(plane, stage, "shops", arguments=arguments) as running:
        running.kept = running.store("a")
        running.await_count(running.kept, 1)
        yield running


@pytest.fixture
def missed(api, stage, operator, kstale):
    """The Store's only Pod is not ready, and its operator has not seen that."""
    (pod,) = pods_in(api, stage.name)
    child = operator.kept | {"apiVersion": "apps/v1", "kind": "Deployment"}
    operator.blind.add("deployments")
    seconds_pass(1)
    set_phase(api, pod, is_ready=False)
    has_status(api, child, lambda status: not status.get("readyReplicas"))
    # On a busy machine the operator may have looked slow, and then it gets more time.
    eventually(lambda: stale_rows(kstale.json("lag", SOON)), "the miss to be seen", timeout=120)
    yield
    set_phase(api, pod)
    # An operator that looked too soon would write the old count, and the next test would agree.
    has_status(api, child, lambda status: status.get("readyReplicas") == 1)
    operator.blind.clear()


def test_a_reader_learns_which_types_were_compared(kstale, operator, as_reader):
    rows = [
        row for row in kstale.json("lag", PATIENT, *as_reader).items if row["source"] == "shops"
    ]
    assert {(row["resource"], row["status"]) for row in rows} == {
        ("stores", "fresh"),
        ("deployments", "fresh"),
    }


@pytest.mark.usefixtures("missed")
def test_a_reader_finds_it_and_no_secret_is_read(plane, kstale, as_reader):
    with ApiProxy(plane) as proxy:
        result = kstale.json("lag", SOON, "--server", proxy.url, *as_reader)
    assert stale_rows(result) == {("shops", "deployments", "InformerStale")}
    asked = [request for request in proxy.requests if request.route.endswith("/secrets")]
    assert all("PartialObjectMetadata" in request.headers["Accept"] for request in asked)
    assert not any("portforward" in request.route for request in proxy.requests)


@pytest.mark.usefixtures("missed")
def test_its_metrics_are_found_unasked_and_get_no_credentials(plane, kstale, operator):
    with Kubelet(plane) as kubelet, serving(IDLE_QUEUE) as metrics:
        kubelet.place(operator.home, operator.pod, metrics.port)
        finding = only_finding(kstale.json("lag", SOON, "--metrics-use-kubeconfig"))
    assert "its work queues are empty" in finding["conclusion"][0]
    assert {request.query["port"] for request in kubelet.requests} == {"8443"}
    assert [request.headers["Authorization"] for request in metrics.requests] == [None]


@pytest.mark.usefixtures("missed")
def test_a_watch_metrics_and_a_snapshot_have_its_row(kstale, operator):
    run = kstale.start("lag", SOON, "--watch", "-ojson")
    line = read_until(run.stdout, lambda line: '"stale"' in line)
    run.kill()
    assert json.loads(line)["findings"][0]["component"] == "shops"

    labels = 'evidence="status",group="apps",name="shops",resource="deployments",source="shops"'
    assert f'{labels},status="stale"}} 1' in kstale("lag", SOON, "-oprometheus").out

    assert kstale("snapshot", "s.tar.gz", "-A").code == 0
    why = kstale.json("why", f"store/{name_of(operator.kept)}", "--from", "s.tar.gz")
    assert why.items[0]["state"] == "ignored" and '"InformerStale"' in why.out
