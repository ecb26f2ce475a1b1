"""A snapshot gives the causes that the live cluster gave, and holds nothing secret."""

import base64
import contextlib
import gzip
import json

import pytest

from tests.cluster.reports import chains, risks
from tests.sandbox import faults
from tests.sandbox.broken import break_cluster
from tests.sandbox.operators import Installation
from tests.sandbox.processes import eventually
from tests.sandbox.running import Kstale
from tests.sandbox.staging import CONTAINERS, HOLD, Stage, allow, owned_by, uid_of

SECRET = "hunter2-do-not-send"
NOW = "--older-than=0s"


def stage_stuck_objects(api):
    stage = Stage(api, "stuck")
    stage.stuck("held")
    parent = stage.config_map("parent")
    stage.stuck("child", owners=[owned_by(parent, block=True)])
    api.delete(parent, "Foreground")
    _, claim = stage.bound_volume(reclaim="Delete")
    api.delete(stage.pod("db", stage.node(ready=False), claim))
    api.delete(claim)
    stopped, removed = Installation(api), Installation(api)
    for operator in (stopped, removed):
        operator.stuck(stage, "widget")
    stopped.scale_to_zero()
    removed.uninstall()
    Stage(api, "storage").bound_volume(reclaim="Delete")
    frozen = Stage(api, "frozen")
    frozen.stuck("by-policy")
    faults.admission_policy(frozen, "false")


def stage_secrets(plane):
    stage, encoded = Stage(plane.api, "private"), base64.b64encode(SECRET.encode()).decode()
    container = CONTAINERS[0] | {
        "env": [{"name": "TOKEN", "value": SECRET}],
        "args": [f"--token={SECRET}"],
        "command": [SECRET],
        "livenessProbe": {"exec": {"command": [SECRET]}},
    }
    meta = {"name": "applied", "namespace": stage.name, "annotations": {"example.com/key": SECRET}}
    group = stage.definition()["spec"]["group"]
    applied = [
        {"apiVersion": "v1", "kind": "Secret", "data": {"key": encoded}},
        {"apiVersion": "v1", "kind": "ConfigMap", "data": {"key": SECRET}},
        {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [container]}},
        {
            "apiVersion": f"{group}/v1",
            "kind": "Widget",
            "spec": {"password": SECRET, "clientSecret": SECRET},
            "status": {"token": SECRET},
        },
    ]
    for each in applied:
        plane.kubectl("apply", "-f", "-", stdin=json.dumps(each | {"metadata": meta}))
    pod = stage.pod("quoted", spec={"containers": [container]}, finalizers=[HOLD])
    plane.api.delete(pod)
    about = {"kind": "Pod", "namespace": stage.name, "name": "quoted", "uid": uid_of(pod)}
    stage.make("v1", "Event", "e", involvedObject=about, reason="FailedPreStopHook", message=SECRET)
    quoting = "oldObject.kind == 'Pod' ? string(oldObject.spec.containers[0].env[0].value) : 'no'"
    faults.admission_policy(stage, "false", ("pods", "configmaps"), messageExpression=quoting)


@pytest.fixture(scope="module")
def broken(plane, tmp_path_factory):
    """kstale on a cluster with many faults, once it has saved all.tar.gz."""
    api, kstale = plane.api, Kstale(tmp_path_factory.mktemp("home"), plane.kubeconfig)
    break_cluster(api)
    stage_stuck_objects(api)
    stage_secrets(plane)
    guarded = Stage(api, "guarded")
    guarded.stuck("by-webhook")
    with contextlib.ExitStack() as stack:
        stack.enter_context(faults.dead_webhook(guarded, "UPDATE"))
        stack.enter_context(faults.dead_api_service(guarded))
        eventually(lambda: "NodeNotReady" in kstale.json("finalizers", "-n", "stuck", NOW).out)
        saved = kstale.json("snapshot", "all.tar.gz", "-A")
        assert saved.code == 3 and "dead" in str(saved.report["gaps"]), saved.text
        yield kstale


def both(broken, *words):
    offline = Kstale(broken.home)
    return broken.json(*words), offline.json(*words, "--from", "all.tar.gz")


def causes(result):
    return {item["object"]["uid"]: sorted(chains(item)) for item in result.items}


def test_stuck_objects_have_the_same_causes(broken):
    live, saved = both(broken, "finalizers", "-A", NOW)
    assert (saved.code, causes(saved)) == (live.code, causes(live))
    assert len({reason for found in causes(live).values() for c in found for reason in c}) >= 9


@pytest.mark.parametrize(
    "words",
    ["deploy/api -n orders", "widgets.shop.test/cart -n orders", "deploy/web -n shop", "ns/legacy"],
)
def test_why_gives_the_same_answer(broken, words):
    live, saved = both(broken, "why", *words.split(), "--threshold=1s")
    assert (saved.code, causes(saved)) == (live.code, causes(live))
    assert saved.items[0]["state"] == live.items[0]["state"]


def test_controllers_and_doctor_agree(broken):
    live, saved = both(broken, "controllers")
    assert sorted(i["state"] for i in saved.items) == sorted(i["state"] for i in live.items)
    live, saved = both(broken, "doctor", "-A", NOW)
    assert [(i["check"], i["status"]) for i in saved.items] == [
        (i["check"], i["status"]) for i in live.items
    ]


@pytest.mark.parametrize("target", ["ns/storage", "deploy/web -n shop --cascade=foreground"])
def test_a_preview_is_the_same(broken, target):
    live, saved = both(broken, "delete", *target.split(), "--dry-run")
    fates = [
        {i["object"]["uid"]: i["outcome"] for i in each.items if i["object"]["kind"] != "Event"}
        for each in (live, saved)
    ]
    assert fates[0] == fates[1] and risks(live) == risks(saved)


def test_it_holds_no_data_values_arguments_or_credentials(plane, broken):
    path = broken.home / "all.tar.gz"
    text = gzip.decompress(path.read_bytes()).decode()
    assert SECRET in broken("finalizers", "pod/quoted", "-n", "private").out
    assert '"applied"' in text and path.stat().st_mode & 0o077 == 0
    encoded = base64.b64encode(SECRET.encode()).decode()
    for forbidden in (SECRET, encoded, "last-applied", plane.tokens["admin"], "BEGIN CERT"):
        assert forbidden not in text


def test_what_it_does_not_cover_stays_unknown(broken, stage):
    user = stage.user([allow("list get", "namespaces pods")], everywhere=True)
    assert broken("snapshot", "blind.tar.gz", "-A", "--as", user).code == 3
    broken("snapshot", "shop.tar.gz", "-n", "shop")
    for dump in ("blind.tar.gz", "shop.tar.gz"):
        result = broken.json("finalizers", "-n", "guarded", NOW, "--from", dump)
        assert (result.code, result.items) == (3, []), dump


def test_it_overwrites_nothing(broken):
    before = (broken.home / "all.tar.gz").read_bytes()
    assert broken("snapshot", "all.tar.gz").code == 2
    assert (broken.home / "all.tar.gz").read_bytes() == before
    assert "cannot write" in broken("snapshot", "no/such/folder.tar.gz").err


def test_what_kubectl_saves_can_be_read(plane, broken):
    folder = broken.home / "dump"
    plane.kubectl("cluster-info", "dump", "--namespaces=shop", f"--output-directory={folder}")
    listed = plane.kubectl("get", "deploy,rs,pods", "-n", "shop", "-o", "yaml")
    (broken.home / "listed.yaml").write_text(listed, encoding="utf-16")
    for dump in ("dump", "listed.yaml"):
        result = broken("owners", "tree", "deploy/web", "-n", "shop", "--from", dump)
        assert (
            result.code == 0
            and "Could not read" in result.out
            and result.out.count("pod/web-") == 3
        ), result.text


@pytest.mark.parametrize("output", ["json", "yaml"])
def test_what_kubectl_prints_into_one_file_is_read_to_its_end(plane, broken, output):
    printed = plane.kubectl("cluster-info", "dump", "--namespaces=stuck,shop", "-o", output)
    assert printed.index("==== START logs") < printed.index("web-")
    lists = (
        plane.kubectl("get", kind, "-n", "shop", "-o", output) for kind in ("deploy,rs", "pods")
    )
    for name, text in {"printed": printed, "joined": "".join(lists)}.items():
        (broken.home / name).write_text(text)
        result = broken.json("owners", "tree", "deploy/web", "-n", "shop", "--from", name)
        assert len(result.items[0]["children"][0]["children"]) == 3, result.text
        assert "UnreadableFile" not in result.out
