"""`doctor` on ten ordinary faults: alone, in threes and all at once, live and from a snapshot."""

import itertools
import time
from collections import Counter

import pytest

from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.why.explanation import explain
from kstale.model.findings import roots_of
from tests.cluster.reports import PATIENT
from tests.manual.generate import ROOT
from tests.sandbox.outages import FAULTS
from tests.sandbox.plane import ControlPlane
from tests.sandbox.running import BIN, Kstale
from tests.sandbox.servers import ApiProxy
from tests.sandbox.staging import Stage, seconds_pass, timestamp
from tests.sandbox.terminal import PseudoTerminal, without_escapes
from tests.sandbox.workloads import running
from tests.unit.diagnose.doctor.asking import report_on
from tests.unit.in_memory import SERVED, view_of

SOON = "--threshold=500ms"
UNSTAGED = ("Secret", "Lease", "FlowSchema", "PriorityLevelConfiguration", "APIService")


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(manager_flags={"horizontal-pod-autoscaler-sync-period": "1s"}) as made:
        yield made


@pytest.fixture(scope="module")
def kstale(plane, tmp_path_factory):
    return Kstale(tmp_path_factory.mktemp("home"), plane.kubeconfig)


def everything(api):
    """By UID, in full."""
    found = {}
    for resource in SERVED.preferred:
        if resource.built_in and resource.kind not in (*UNSTAGED, "PodGroup"):
            head = {"apiVersion": resource.api_version, "kind": resource.kind}
            for each in api.call("GET", resource.path())["items"]:
                found[each["metadata"]["uid"]] = head | each
    return found


@pytest.fixture(scope="module")
def reader(plane):
    """The flags of a user who has the shipped role without Secrets."""
    plane.kubectl("apply", "-f", ROOT / "deploy/rbac-diagnose-no-secrets.yaml")
    role = "--clusterrole=kstale-diagnose-no-secrets"
    plane.kubectl("create", "clusterrolebinding", "on-call", role, "--user=on-call")
    return "--as", "on-call"


# The tests that expect an all-clear come before those that stage faults.


def test_green_is_reachable_without_secrets_or_metrics(plane, kstale, reader):
    calm = Stage(plane.api, "calm")
    running(calm, "web", calm.node(), replicas=2)
    for command in (["doctor"], ["doctor", "--all-contexts"], ["finalizers"], ["owners", "check"]):
        strict = kstale.json(*command, "-A", *reader)
        lenient = kstale.json(*command, "-A", *reader, "--ignore-forbidden")
        assert (strict.code, lenient.code) == (3, 0), lenient.out
        assert {gap["resource"] for gap in lenient.report["gaps"]} == {"secrets"}
        verdict = kstale(*command, "-A", *reader, "--ignore-forbidden").out.partition("\n")[0]
        assert "leaving out secrets, which you may not list" in verdict
    assert kstale("finalizers", "secrets", *reader, "--ignore-forbidden").code == 3
    assert kstale("finalizers", "--patch", "--ignore-forbidden").code == 2
    blind = kstale.json("doctor", "-A", "--as", "nobody", "--ignore-forbidden")
    assert blind.code == 3 and "--probe" not in str(blind.items)
    assert {each["check"] for each in blind.items if each["status"] == "ok"} <= {"controllers"}


def test_doctor_can_exit_0_without_metrics_and_says_when_and_where(plane, api, stage, tmp_path):
    kstale = Kstale(tmp_path, plane.write_kubeconfig(stage.name, namespace=stage.name))
    probed, skipped = (
        kstale.json("doctor", "--probe", PATIENT),
        kstale.json("doctor", "--skip", "lag"),
    )
    assert (probed.code, skipped.code) == (0, 0), probed.out
    assert api.call("GET", f"/api/v1/namespaces/{stage.name}/pods")["items"] == []
    report = skipped.report
    assert (report["skipped"], report["server"]) == (["lag"], plane.url)
    assert report["serverVersion"] == api.call("GET", "/version")["gitVersion"]
    assert timestamp(120) < report["time"] <= timestamp()
    assert {item["context"] for item in report["items"]} == {"sandbox"}
    assert "without checking lag" in kstale("doctor", "--skip", "lag").out
    assert kstale("doctor", "--skip", "lags").code == 2


@pytest.fixture(scope="module")
def staged(plane, reader):
    """For each fault its root cause, and the objects that came with it."""
    stage, roots, uids = Stage(plane.api, "shop"), {}, {}
    for fault in FAULTS:
        before = everything(plane.api)
        roots[fault] = fault(stage)
        uids[fault] = everything(plane.api).keys() - before.keys()
    # The Deployment controller answers a moment after the one that each fault waited for.
    seconds_pass(1)
    bodies = everything(plane.api)
    return {
        f: (roots[f], [stage.namespace, *(bodies[uid] for uid in uids[f] & bodies.keys())])
        for f in FAULTS
    }


def causes_in(report):
    return Counter((each["reason"], each["object"]["kind"]) for each in report["problems"])


def test_each_fault_is_one_problem_live_and_from_a_snapshot(plane, kstale, staged):
    with ApiProxy(plane) as proxy:
        live = kstale.json("doctor", "-A", SOON, "-s", proxy.url)
    assert not proxy.writes
    assert kstale("snapshot", "all.tar.gz", "-A").code == 0
    saved = kstale.json("doctor", SOON, "--from", "all.tar.gz")
    expected = Counter(root for root, _ in staged.values())
    assert causes_in(live.report) == causes_in(saved.report) == expected

    problems = live.report["problems"]
    impacts = [each["impact"] for each in problems]
    assert impacts == sorted(impacts, key=["down", "degraded", "stuck"].index)
    assert all(each["sinceSeconds"] is not None and each["fix"] for each in problems)
    in_trouble = {each["check"] for each in live.items if each["status"] == "problem"}
    assert in_trouble == {each["check"] for each in problems}
    affected = {p["reason"]: {(a["kind"], a["name"]) for a in p["affected"]} for p in problems}
    assert affected["Crashing"] == {(kind, "cart") for kind in ("Deployment", "Service", "Ingress")}
    assert affected["NodeNotReady"] == {
        ("Deployment", "web"),
        ("Deployment", "orders"),
        ("Service", "web"),
    }


def test_each_fault_alone_and_any_three_together(staged):
    """The control plane made these objects. They are put together in memory, 130 times."""
    for faults in (*itertools.combinations(FAULTS, 1), *itertools.combinations(FAULTS, 3)):
        bodies = [body for fault in faults for body in staged[fault][1]]
        problems = report_on(*bodies, now=time.time() + 5).problems
        found = Counter((each.root.reason, each.root.object.kind) for each in problems)
        assert found == Counter(staged[fault][0] for fault in faults), faults


def test_whatever_why_calls_blocked_is_in_a_problem(staged):
    bodies, now = [body for _, own in staged.values() for body in own], time.time() + 5
    reported = {each.key for each in report_on(*bodies, now=now).problems}
    view = view_of(*bodies, now=now)
    view.scan(None)
    answers = explain(view, list(view.index.objects.values()), 0.001, LiveQuestions()).items
    troubled = [each for each in answers if each.state in ("blocked", "ignored")]
    assert len(troubled) > 25
    assert {key for each in troubled for key in roots_of(each.causes)} == reported


def test_the_table_fits_a_screen_and_shows_every_problem(kstale, staged):
    with PseudoTerminal([BIN / "kstale", "doctor", "-A", SOON], kstale.env) as terminal:
        screen = without_escapes("\n".join(terminal.screen())).strip("\n").splitlines()
    assert screen[0].startswith("10 problems in the cluster") and len(screen) <= 23
    assert sum(line.startswith(("down", "degraded", "stuck")) for line in screen) == 10


def test_a_reader_is_advised_only_what_they_may_run(kstale, staged, reader):
    def commands(*flags):
        problems = kstale.json("doctor", "-A", SOON, "--skip=lag", *flags).report["problems"]
        return {command for each in problems for command in each["fix"]}

    assert {each.split()[5] for each in commands() if each.startswith("kubectl")} == {
        "logs",
        "edit",
    }
    own = commands(*reader)
    assert len(own) == len(FAULTS) and all(each.startswith("kstale why ") for each in own)
