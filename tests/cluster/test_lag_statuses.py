"""`lag` for a user who may only read, with no metrics: a healthy cluster, and held watches."""

import json
import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.cluster.reports import PATIENT, findings, root, stale_rows, verdict
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.running import read_until
from tests.sandbox.servers import ApiProxy, HeldWatches
from tests.sandbox.shop import Shop, ready_node, report_readiness
from tests.sandbox.staging import allow, name_of, seconds_pass
from tests.sandbox.tools import LATEST

SOON = "--threshold=2s"
MANAGER = "kube-controller-manager"


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(holdable=True) as running:
        yield running


@pytest.fixture(scope="module")
def scheduler_watches(plane):
    with HeldWatches(plane) as proxy, plane.scheduler(proxy.url, leader_election=True):
        yield proxy


@pytest.fixture
def shop(stage, scheduler_watches):
    with Shop(stage) as running:
        yield running


def make_unready(shop, *apps):
    # A change is dated only if it comes in a later second than the last status.
    seconds_pass(1)
    for app in apps:
        report_readiness(shop.api, shop.pods(app)[0], False)


def test_a_healthy_cluster_says_what_was_compared_and_scrapes_nothing(
    plane, kstale, shop, as_reader
):
    with ApiProxy(plane) as proxy:
        result = kstale.json("lag", PATIENT, *as_reader, "-s", proxy.url)
    rows = {
        (row["name"], row["resource"]): row for row in result.items if row["evidence"] == "status"
    }
    assert (result.code, {row["status"] for row in rows.values()}) == (0, {"fresh"})
    on_pods = (
        "replicaset",
        "statefulset",
        "daemonset",
        "job",
        "disruption",
        "resourcequota",
        "scheduler",
    )
    others = {("deployment", "replicasets"), ("daemonset", "nodes")}
    assert rows.keys() == {(name, "pods") for name in on_pods} | others
    assert all(row["compared"] and row["lastAnswerSeconds"] < 120 for row in rows.values())
    assert not proxy.writes and "/metrics" not in {request.route for request in proxy.requests}
    table = kstale("lag", PATIENT, *as_reader).out
    assert table.startswith("kube-controller-manager and kube-scheduler are keeping up")
    assert "1 ReplicaSet agrees with the Pods" in table and "LAST ANSWER" in table


def test_every_command_gives_the_same_cause_for_a_held_pod_watch(plane, kstale, shop, as_reader):
    with plane.manager_watches.holding("pods"):
        make_unready(shop, "web", "db", "agent", "import")
        seconds_pass(8)
        lag = kstale.json("lag", SOON, *as_reader)
        why = kstale.json("why", "deploy/web", SOON, *as_reader)
        doctor = kstale.json("doctor", SOON, *as_reader)
        controllers = kstale.json("controllers", "replicasets", *as_reader)
        metrics = kstale("lag", SOON, "-oprometheus", *as_reader).out
        probed = kstale.json("lag", SOON, "--probe")
        (finding,) = lag.report["findings"]
        _, published, actual = (kstale.paste(step["command"]).out for step in finding["next"])

    blind = {"replicaset", "statefulset", "daemonset", "job", "disruption"}
    assert (lag.code, stale_rows(lag)) == (1, {(name, "pods", "InformerStale") for name in blind})
    # The wait is the real one, which is longer than kstale has watched.
    assert all(8 <= row["lagSeconds"] < 60 for row in lag.items if row["status"] == "stale")
    assert finding["examples"][0].endswith("counts 3 ready Pods, but 2 are ready.")
    assert (published, actual.count("web-")) == ("3", 3)
    assert "holds its Lease" in finding["conclusion"][0] and "Restart" in finding["next"][0]["text"]

    cause = f"{MANAGER} has not seen a Pod change for at least"
    assert verdict(why) == (1, "ignored", "InformerStale")
    assert root(why.items[0])["message"].startswith(cause)
    assert [
        (i["check"], i["summary"][: len(cause)]) for i in doctor.items if i["status"] != "ok"
    ] == [("lag", cause)]
    (row,) = controllers.items
    assert (controllers.code, row["state"]) == (1, "stale")
    assert (row["reason"], row["waiting"], row["evidence"][0][: len(cause)]) == (
        "InformerStale",
        5,
        cause,
    )
    (series,) = next(
        f for f in text_string_to_metric_families(metrics) if f.name == "kstale_lag_finding"
    ).samples
    assert (series.labels["reason"], series.labels["component"], series.value) == (
        "InformerStale",
        MANAGER,
        5,
    )
    assert findings(probed) == [("InformerStale", MANAGER)]
    eventually(lambda: kstale("lag", *as_reader).code == 0)


def test_watch_counts_an_undated_wait_from_round_to_round(plane, kstale, api, shop, as_reader):
    def longest(line):
        return max((row["lagSeconds"] or 0 for row in json.loads(line)["items"]), default=0)

    with plane.manager_watches.holding("pods"):
        api.delete(shop.pods("web")[0], gracePeriodSeconds=0)
        watcher = kstale.start("lag", "-w", "-ojson", "--threshold=1s", *as_reader)
        try:
            report = json.loads(read_until(watcher.stdout, lambda line: longest(line) > 6))
        finally:
            watcher.send_signal(signal.SIGINT)
    assert [each["reason"] for each in report["findings"]] == ["InformerStale"]
    assert kstale.finish(watcher).code == 130


HELD_WRITES = {
    "pods": lambda shop: make_unready(shop, "web"),
    "nodes": lambda shop: shop.nodes.append(ready_node(shop.stage)),
    "replicasets": lambda shop: make_unready(shop, "web"),
    "deployments": lambda shop: shop.api.patch(shop.web, {"spec": {"replicas": 4}}, "/scale"),
    "resourcequotas": lambda shop: shop.api.patch(shop.quota, {"spec": {"hard": {"pods": "9"}}}),
}


@pytest.mark.parametrize("held", HELD_WRITES)
def test_a_held_watch_is_named_as_the_gauge_names_it(plane, kstale, shop, as_reader, held):
    source = (f"--metrics-url=https://127.0.0.1:{plane.manager_port}/metrics", "--metrics-insecure")
    with plane.manager_watches.holding(held):
        HELD_WRITES[held](shop)
        alone = kstale.json("lag", SOON, *as_reader)
        both = kstale.json("lag", SOON, *source, "--metrics-use-kubeconfig")
    for result in (alone, both):
        # Only the gauge tells a Deployment that is unseen from one whose writes are refused.
        is_sure = held != "deployments" or (LATEST and result is both)
        reason = "InformerStale" if is_sure else "ControllerSilent"
        assert (result.code, findings(result)) == (1, [(reason, MANAGER)])
        assert {resource for _, resource, _ in stale_rows(result)} == {held}
    by_gauge = [
        r["resource"] for r in both.items if (r["evidence"], r["status"]) == ("gauge", "stale")
    ]
    assert by_gauge == ([held] if LATEST else [])
    # `kubectl scale` leaves no time, and the Deployment's own is older.
    assert held != "deployments" or alone.items[0]["lagSeconds"] < 4


def test_a_scheduler_whose_watch_is_held(kstale, stage, scheduler_watches, shop, as_reader):
    with scheduler_watches.holding("pods"):
        stage.pod("new")
        lag, probed = kstale.json("lag", SOON, *as_reader), kstale.json("lag", SOON, "--probe")
        why = kstale.json("why", "pod/new", SOON, *as_reader)
    assert (lag.code, probed.code) == (1, 1)
    assert findings(lag) == findings(probed) == [("InformerStale", "kube-scheduler")]
    assert verdict(why) == (1, "ignored", "InformerStale")


def test_a_user_with_one_namespace_gets_an_answer_and_a_note(plane, kstale, stage, shop):
    user = ("--as", stage.user([allow("list", "pods replicasets", ",apps")]))
    healthy = kstale("lag", PATIENT, *user)
    assert healthy.code == 0 and f"only in namespace {stage.name}" in healthy.out
    assert "were not compared, as you may not list them" in healthy.out
    with plane.manager_watches.holding("pods"):
        make_unready(shop, "web")
        blind = kstale.json("lag", SOON, *user)
    # Without the Lease, down and stalled look alike.
    assert (blind.code, findings(blind)) == (1, [("ControllerUnknown", MANAGER)])
    assert "nothing shows whether it runs" in blind.report["findings"][0]["conclusion"][0]


def test_what_a_healthy_controller_leaves_wrong_is_no_alarm(kstale, api, stage, shop, as_reader):
    shop.nodes.append(ready_node(stage))
    eventually(lambda: [bool(p["spec"].get("nodeName")) for p in shop.pods("agent")] == [True] * 2)
    for pod in shop.pods("agent"):
        report_readiness(api, pod, True)
    eventually(lambda: api.get(shop.agent)["status"]["numberReady"] == 2)
    seconds_pass(2)  # Its own last write wakes the controller once more.
    # Nothing tells the controller of a Node that has gone, until its Pod goes too.
    api.delete(shop.nodes.pop())
    # Nor of a taint that lets its Pod stay.
    api.patch(shop.nodes[0], {"spec": {"taints": [{"key": "upkeep", "effect": "NoSchedule"}]}})
    stage.pod("twice")

    def is_quiet_beside_a_wrong_quota():
        # The quota counts a create before it fails.
        with pytest.raises(Exception, match="AlreadyExists"):
            stage.pod("twice")
        result = kstale.json("lag", SOON, *as_reader)
        assert api.get(shop.agent)["status"]["desiredNumberScheduled"] == 2
        assert (result.code, stale_rows(result)) == (0, set())
        return int(api.get(shop.quota)["status"]["used"]["pods"]) > len(shop.pods())

    # Its controller may happen to recount during the run, which then has not met that case.
    eventually(is_quiet_beside_a_wrong_quota)


def test_a_snapshot_tells_what_it_recorded(plane, kstale, shop):
    with plane.manager_watches.holding("pods"):
        make_unready(shop, "web", "agent")
        kstale("snapshot", "held.tar.gz", "-A", "--kubeconfig", kstale.env["KUBECONFIG"])
    recorded = kstale.json("lag", "--from", "held.tar.gz")
    assert (recorded.code, findings(recorded)) == (1, [("InformerStale", MANAGER)])
    assert str(plane.folder) not in recorded.out
    for name in ("deploy/web", f"ds/{name_of(shop.agent)}"):
        why = kstale.json("why", name, "--from", "held.tar.gz")
        assert verdict(why) == (1, "ignored", "InformerStale")
    assert kstale("lag", "--from", "held.tar.gz", "--probe").code == 2
