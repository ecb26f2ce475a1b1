"""`why`, `lag` and `doctor` on real operators that work, fail, hang and stop."""

import itertools
import math
import re

import pytest
import urllib3

from tests.cluster.reports import PATIENT, await_state, root, verdict
from tests.sandbox.kubelet import Kubelet
from tests.sandbox.operators import Operator
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.servers import SlowWatches
from tests.sandbox.staging import name_of, seconds_pass, uid_of

SOON = "--threshold=1s"


@pytest.fixture(scope="module")
def plane():
    """`lag` and `doctor` look at every operator, so each test removes its own."""
    with ControlPlane(leader_election=False) as running:
        yield running


@pytest.fixture(params=["kopf", "controller-runtime"])
def operator(request, plane, api, stage):
    yield from run_and_remove(Operator(plane, request.param, stage), api, stage)


@pytest.fixture
def watches(plane):
    with SlowWatches(plane) as proxy:
        yield proxy


@pytest.fixture
def behind_watches(plane, watches, api, stage):
    """An operator whose watch can be held back, while it goes on renewing its Lease."""
    operator = Operator(plane, "controller-runtime", stage, server=watches.url)
    yield from run_and_remove(operator, api, stage)


def run_and_remove(operator, api, stage):
    with operator as running:
        yield running
    path = f"/apis/{running.group}/v1/namespaces/{stage.name}/widgets"
    for widget in api.call("GET", path)["items"]:
        api.patch(widget, {"metadata": {"finalizers": None}})
    api.delete(running.definition)
    api.wait_gone(running.definition)


only_controller_runtime = pytest.mark.parametrize("operator", ["controller-runtime"], indirect=True)


def why(kstale, operator, *flags):
    return kstale.json("why", f"{operator.type}/w", *flags)


def rows(result, evidence):
    return [item for item in result.items if item["evidence"] == evidence]


def checks(result):
    return {item["check"]: item for item in result.items}


def test_a_working_operator_settles_and_a_failing_one_is_blocked_but_not_stale(
    kstale, api, operator
):
    widget = operator.settled_widget("w")
    api.patch(widget, {"spec": {"size": 2}})
    assert verdict(why(kstale, operator, PATIENT)) == (0, "settled", None)

    api.patch(widget, {"spec": {"size": -1}})
    eventually(lambda: "must not be negative" in str(api.get(widget)))
    result = why(kstale, operator)
    assert verdict(result) == (1, "blocked", "ControllerFailing")
    assert "the size must not be negative" in root(result.items[0])["message"]
    assert rows(kstale.json("lag", SOON), "generation") == []
    progress = checks(kstale.json("doctor", "--skip=lag", SOON))["progress"]
    assert progress["status"] == "problem" and "must not be negative" in progress["summary"]


def test_a_stopped_operator_is_one_problem_however_many_wait(kstale, api, operator):
    seconds_pass(1)  # Only younger objects with a status show that the canary is left alone.
    widgets = [operator.settled_widget(name) for name in ("w", "x", "y")]
    operator.process.stop()
    operator.set_ready(operator.deployment, operator.pod, False)
    for widget in widgets:
        api.patch(widget, {"spec": {"size": 2}})
    # A Lease that was taken in the very second that it went down counts until it expires.
    await_state(kstale, operator.type, "down")

    result = why(kstale, operator, SOON)
    assert verdict(result) == (1, "ignored", "ControllerDown")
    assert root(result.items[0])["object"]["uid"] == uid_of(operator.deployment)
    lag = kstale.json("lag", SOON)
    (row,) = rows(lag, "generation")
    assert (lag.code, row["status"], row["group"]) == (1, "stale", operator.group)
    assert (row["name"], row["unseenEvents"]) == (name_of(operator.deployment), 3)
    (tree,) = kstale.json("owners", "tree", f"{operator.type}/w").items
    assert (tree["outOfDate"], tree["ready"]) == (True, None)
    assert kstale.json("controllers", operator.type).items[0]["waiting"] == 3
    waited = kstale.json("lag", "--for", f"{operator.type}/w", "--timeout=1s")
    assert (waited.code, waited.items[0]["evidence"]) == (1, "generation")

    doctor = kstale.json("doctor", SOON)
    (problem,) = (item for item in doctor.items if item["status"] == "problem")
    assert problem["check"] == "controllers" and "3 changes wait" in problem["summary"]
    alone = checks(kstale.json("doctor", SOON, "--skip", "controllers,lag"))
    assert alone["progress"]["status"] == "problem" and "controllers" not in alone
    assert kstale.paste(alone["progress"]["next"] + " --threshold=1s").code == 1


def test_a_pause_holds_only_a_change_and_its_command_lifts_it(kstale, api, operator):
    widget = operator.settled_widget("w")
    paused = {"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}}
    api.patch(widget, paused | {"spec": {"size": 2}})
    result = why(kstale, operator)
    assert verdict(result) == (1, "paused", "Paused")
    doctor = kstale("doctor", SOON, "--skip=lag")
    assert doctor.code == 0, doctor.out
    assert kstale.paste(root(result.items[0])["fix"][0]).code == 0
    waited = kstale.json("lag", "--for", f"{operator.type}/w", "--timeout=1m")
    assert (waited.code, waited.items[0]["status"]) == (0, "fresh")


def test_lost_rights_are_the_hop_at_fault(kstale, api, operator):
    widget = operator.settled_widget("w")
    api.delete(operator.binding)
    user = f"--as=system:serviceaccount:{operator.home.name}:{name_of(operator.account)}"
    eventually(lambda: kstale.paste(f"kubectl auth can-i update {operator.type} {user}").code)
    api.patch(widget, {"spec": {"size": 2}})
    assert verdict(why(kstale, operator, SOON)) == (1, "ignored", "ControllerForbidden")


@only_controller_runtime
def test_a_ready_pod_without_a_leader_shows_in_its_lease(kstale, api, operator):
    widget = operator.settled_widget("w")
    assert [row["status"] for row in rows(kstale.json("lag"), "lease")] == ["fresh"]
    operator.process.stop()
    api.patch(widget, {"spec": {"size": 2}})
    await_state(kstale, operator.type, "leaderless")
    result = kstale.json("lag", SOON)
    (row,) = rows(result, "lease")
    assert (result.code, row["status"], row["name"]) == (1, "stale", name_of(operator.deployment))
    (step,) = result.report["next"]
    assert "rollout restart" in step["command"]
    assert verdict(why(kstale, operator, SOON)) == (1, "ignored", "ControllerLeaderless")


@only_controller_runtime
def test_its_queue_is_fresh_when_drained_or_under_writes_and_never_stale_for_failing(
    kstale, api, operator
):
    def queue(*flags):
        return kstale.start("lag", "--metrics-url", operator.metrics_url, "-ojson", *flags)

    def status_of(run):
        result = kstale.finish(run)
        (row,) = rows(result, "workqueue")
        assert (row["name"], row["group"]) == ("widget", operator.group)
        print(row["note"])  # Shown only if the test fails.
        return result.code, row["status"]

    # With no object, nothing shows that it sees changes.
    assert status_of(queue()) == (3, "idle")
    table = kstale("lag", "--metrics-url", operator.metrics_url).out
    assert "No write came to test it with" in table and "--window=1m" in table
    widget = operator.settled_widget("w")
    assert status_of(queue()) == (0, "fresh")
    for sign, expected in ((1, (0, "fresh")), (-1, (3, "unknown"))):
        run, sizes = queue("--window=3s"), itertools.count(2)
        eventually(
            lambda run=run, sign=sign, sizes=sizes: (
                api.patch(widget, {"spec": {"size": sign * next(sizes)}}) and run.poll() is not None
            ),
            timeout=120,
        )
        assert status_of(run) == expected


@only_controller_runtime
def test_a_hanging_worker_is_slow_at_first_and_then_stale(plane, kstale, api, stage, operator):
    def longest():
        scrape = urllib3.request("GET", operator.metrics_url).data.decode()
        return float(re.search(r"^workqueue_longest_running\S+ (\S+)", scrape, re.MULTILINE)[1])

    widget = operator.settled_widget("w")
    operator.widget("hangs", spec={"hang": True})
    eventually(longest)
    api.patch(widget, {"spec": {"size": 2}})
    (row,) = rows(
        kstale.json("lag", "--metrics-url", operator.metrics_url, "--threshold=3s"), "workqueue"
    )
    assert row["status"] == "unknown" and "may just be slow" in row["note"]

    # Without its metrics, a sole worker that hangs looks like a stuck watch.
    (finding,) = kstale.json("lag", SOON).report["findings"]
    assert finding["reason"] == "InformerStale" and "worker hangs" in finding["conclusion"][-1]
    eventually(lambda: longest() > 6)
    with Kubelet(plane) as kubelet:
        kubelet.place(operator.home, operator.pod, operator.metrics_port)
        found = kstale.json("lag", SOON)
        explained = why(kstale, operator, SOON)
        pod = f"{operator.home.name}/{name_of(operator.pod)}"
        named = kstale.json("lag", "--pod", pod, "--threshold=100ms")
        asked = {request.query["port"] for request in kubelet.requests}
    assert [finding["reason"] for finding in found.report["findings"]] == ["WorkerStuck"]
    assert verdict(explained) == (1, "ignored", "WorkerStuck")
    (row,) = rows(named, "workqueue")
    assert (named.code, row["status"], asked) == (1, "stale", {str(operator.metrics_port)})


@pytest.mark.parametrize("what", ["created", "deleted"])
def test_a_late_watch_is_not_fresh_though_its_queue_moves(
    kstale, api, stage, watches, behind_watches, what
):
    operator, numbers = behind_watches, itertools.count()
    settled, busy = operator.settled_widget("w"), operator.widget("busy")

    def touch():
        return api.patch(busy, {"spec": {"touched": next(numbers)}})

    def queue_under_writes():
        words = ("lag", "--metrics-url", operator.metrics_url, "--window=3s", SOON, "-ojson")
        run = kstale.start(*words)
        eventually(lambda: touch() and run.poll() is not None, timeout=120)
        result = kstale.finish(run)
        return result.code, *rows(result, "workqueue")

    # Old events keep coming for a minute, and the next write is behind them all.
    watches.pause = 0.2
    for _ in range(300):
        touch()
    if what == "created":
        stage.custom(operator.definition, "new", spec={"size": 1})
    else:
        seconds_pass(0)  # A status from the second of the delete could be the answer to it.
        api.delete(settled)
    seconds_pass(3)
    code, row = queue_under_writes()
    assert (code, row["status"]) == (1, "unknown") and "objects of its type wait" in row["note"]

    watches.pause = 0
    eventually(lambda: queue_under_writes()[1]["status"] == "fresh")


def test_a_dead_watch_ends_in_a_restart(kstale, api, watches, behind_watches):
    def a_change_goes_unseen():
        # A reconcile that an earlier event queued reads from the server, and can still see one.
        changed = api.patch(widget, {"spec": {"size": next(sizes)}})
        seconds_pass(3)
        return api.get(widget)["status"]["observedGeneration"] < changed["metadata"]["generation"]

    widget, sizes = behind_watches.settled_widget("w"), itertools.count(2)
    watches.pause = math.inf
    seconds_pass(1)  # A change is dated only if it comes in a later second than the last status.
    eventually(a_change_goes_unseen)
    result = kstale.json("lag", "--metrics-url", behind_watches.metrics_url, SOON)
    (finding,), (*_, last) = result.report["findings"], result.report["next"]
    assert (result.code, finding["reason"]) == (1, "InformerStale")
    assert last["command"].endswith(f"restart deployment/{name_of(behind_watches.deployment)}")
    assert "Only a write shows" not in result.out


def test_doctor_reports_a_new_object_that_nothing_answers(kstale, stage, watches, behind_watches):
    behind_watches.settled_widget("w")
    watches.pause = math.inf
    stage.custom(behind_watches.definition, "new", spec={"size": 1})
    seconds_pass(3)
    progress = checks(kstale.json("doctor", "--skip=lag", SOON))["progress"]
    assert progress["status"] == "problem"
    explained = kstale.paste(f"{progress['next']} {SOON} -ojson")
    assert verdict(explained) == (1, "ignored", "InformerStale")
    assert "/new in" in progress["summary"] and "kstale why " in progress["next"]


@only_controller_runtime
def test_a_frozen_pod_is_named_and_has_a_next_step(plane, kstale, operator):
    source = f"{operator.home.name}/{name_of(operator.pod)}"
    with Kubelet(plane) as kubelet, operator.process.frozen():
        kubelet.place(operator.home, operator.pod, operator.metrics_port)
        result = kstale.json("lag", "--pod", source, "--request-timeout=5s")
    (gap,), (step,) = result.report["gaps"], result.report["next"]
    assert result.code == 3 and f"of pod/{name_of(operator.pod)} did not" in gap["message"]
    assert "frozen" in step["text"] and step["command"].startswith("kstale controllers")


@pytest.mark.parametrize("operator", ["kopf"], indirect=True)
def test_a_pod_is_asked_about_alone(kstale, api, stage, operator):
    widget = operator.settled_widget("w")
    operator.process.stop()
    operator.set_ready(operator.deployment, operator.pod, False)
    api.patch(widget, {"spec": {"size": 2}})
    await_state(kstale, operator.type, "down")
    stage.pod("bystander")
    own = f"{operator.home.name}/deploy/{name_of(operator.deployment)}"
    asked, other = (
        kstale.json("lag", "--pod", source, SOON) for source in (own, f"{stage.name}/bystander")
    )
    assert (asked.code, [row["group"] for row in rows(asked, "generation")]) == (
        1,
        [operator.group],
    )
    assert (other.code, other.items, other.report["findings"]) == (3, [], [])
