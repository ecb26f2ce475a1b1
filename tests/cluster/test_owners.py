"""Trees and the audit. The manager is stopped where it would clean up the evidence."""

import contextlib
import json

import pytest

from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.servers import ApiProxy
from tests.sandbox.staging import HOLD, Stage, allow, name_of, owned_by, template, uid_of, unique


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(leader_election=False) as running:
        yield running


def flat(node):
    return [node, *(each for child in node["children"] for each in flat(child))]


def kinds(result):
    return [node["object"]["kind"] for root in result.items for node in flat(root)]


def findings(result):
    return {i["object"]["name"]: (i["reason"], i["consequence"]) for i in result.items}


def test_real_workloads_are_drawn_down_and_up(kstale, stage):
    stage.workload("Deployment", "web", replicas=2)
    stage.workload("StatefulSet", "db")
    stage.make(
        "batch/v1", "Job", "once", spec={"template": template("once", restartPolicy="Never")}
    )
    pod = stage.pods(4)[-1]
    down = kstale.json("owners", "tree", "deploy", "web")
    assert kinds(down) == ["Deployment", "ReplicaSet", "Pod", "Pod"]
    assert [n["status"] for n in flat(down.items[0])] == ["0/2 ready"] * 2 + ["Pending"] * 2
    assert kinds(kstale.json("owners", "tree", f"po/{name_of(pod)}", "--up")) == [
        "Pod",
        "ReplicaSet",
        "Deployment",
    ]
    assert kinds(kstale.json("owners", "tree", "--depth=0")) == ["Deployment", "Job", "StatefulSet"]
    assert kinds(kstale.json("owners", "tree", "sts/db")) == [
        "StatefulSet",
        "ControllerRevision",
        "Pod",
    ]
    assert (
        "0/2 ready" in kstale("owners", "tree").out
        and "(controller, blocks)" in kstale("owners", "tree").out
    )
    assert kstale("owners", "tree", "job/once", "-o", "name").out.startswith(
        "job.batch/once\npod/once-"
    )
    assert "n0 -> n1" in kstale("owners", "tree", "job/once", "-o", "dot").out
    assert "n1 -->" in kstale("owners", "tree", f"po/{name_of(pod)}", "--up", "-o", "mermaid").out
    assert kstale("owners", "check").code == 0


def test_healthy_siblings_fold_and_others_stand_out(kstale, stage):
    root, other = stage.config_map("root"), stage.config_map("other")
    for number in range(9):
        stage.config_map(f"leaf-{number}", owners=[owned_by(root)])
    stage.config_map("shared", owners=[owned_by(root), owned_by(other)])
    stage.stuck("stuck", owners=[owned_by(root)])
    folded = kstale("owners", "tree", "cm/root").out
    assert "leaf-0 and 8 more" in folded and "(2 owners)" in folded
    assert f"Terminating on {HOLD}" in folded
    assert kstale("owners", "tree", "cm/root", "-owide").out.count("leaf-") == 9


def test_a_cycle_is_drawn_once_and_reported_once(kstale, stage, api):
    a = stage.config_map("a")
    b = stage.config_map("b", owners=[owned_by(a)])
    api.patch(a, {"metadata": {"ownerReferences": [owned_by(b)]}})
    for words in (["cm/a"], ["cm/a", "--up"], []):
        (root,) = kstale.json("owners", "tree", *words).items
        assert [(n["object"]["name"], n["cycle"]) for n in flat(root)] == [
            ("a", False),
            ("b", False),
            ("a", True),
        ]
    assert findings(kstale.json("owners", "check")) == {"a": ("OwnerCycle", "leaked")}


def test_no_depth_overflows_the_stack(kstale, stage):
    owner = stage.config_map("link-0")
    for number in range(1, 1100):
        owner = stage.config_map(f"link-{number}", owners=[owned_by(owner)])
    for output in ("table", "json", "yaml", "dot", "mermaid", "name"):
        assert "link-1099" in kstale("owners", "tree", "cm/link-0", "-o", output).out
    assert len(kstale.json("delete", "cm/link-0", "--dry-run").items) == 1100


def test_a_cluster_scoped_root_widens_the_scan(kstale, stage, api):
    root = stage.cluster_role()
    for place in (stage, Stage(api)):
        place.config_map("child", owners=[owned_by(root)])
    assert kinds(kstale.json("owners", "tree", "clusterrole", name_of(root))) == [
        "ClusterRole",
        "ConfigMap",
        "ConfigMap",
    ]
    assert "(cluster-scoped)" in kstale("owners", "tree").out


def test_each_bad_reference_gets_the_consequence_that_the_collector_delivers(
    plane, kstale, stage, api
):
    owner, foreign = stage.config_map("owner"), Stage(api).config_map("foreign")
    web = stage.workload("Deployment", "web", replicas=0)
    gone = owned_by(owner, name="gone", uid="gone")
    references = {
        "missing": [gone],
        "recreated": [owned_by(owner, uid="earlier")],
        "misnamed": [owned_by(owner, name="other")],
        "elsewhere": [owned_by(foreign)],
        "retired": [owned_by(web, apiVersion="extensions/v1beta1")],
        "spare": [gone, owned_by(owner)],
        "lower-case": [owned_by(owner, kind="configmap")],
    }
    with plane.manager_relay.stalled():
        children = {
            name: stage.config_map(name, owners=owners) for name, owners in references.items()
        }
        role = stage.cluster_role(owners=[owned_by(owner)])
        result = kstale.json("owners", "check")
        everywhere = kstale.json("owners", "check", "-A")
        assert "does not exist" in kstale("owners", "tree", "cm/missing", "--up").out
    assert result.code == 1
    assert findings(result) == {
        "missing": ("OwnerMissing", "deleted"),
        "recreated": ("OwnerRecreated", "deleted"),
        "misnamed": ("OwnerMisnamed", "deleted"),
        "elsewhere": ("OwnerInOtherNamespace", "deleted"),
        "retired": ("OwnerTypeNotServed", "leaked"),
        "spare": ("OwnerMissing", "none"),
    }
    assert findings(everywhere)[name_of(role)] == ("NamespacedOwnerOfClusterObject", "leaked")
    by_name = {item["object"]["name"]: item for item in result.items}
    assert foreign["metadata"]["namespace"] in by_name["elsewhere"]["message"]
    assert "apps/v1" in by_name["retired"]["message"]

    api.wait_gone(
        *(children[name] for name, (_, fate) in findings(result).items() if fate == "deleted")
    )
    assert all(api.get(children[name]) for name in ("retired", "spare", "lower-case"))
    assert kstale.paste(by_name["retired"]["fix"][0]).code == 0
    eventually(lambda: kstale("owners", "check").code == 0)
    preview = {
        i["object"]["uid"]: i["eventually"]
        for i in kstale.json("delete", "cm/owner", "--dry-run").items
    }
    assert preview[uid_of(role)] == "kept"


@pytest.mark.parametrize("lingers", [False, True], ids=["goes", "has a grace period"])
def test_a_cascade_under_way_is_no_finding(plane, kstale, stage, api, lingers):
    owner = stage.config_map("owner")
    spec = template("child", nodeName=name_of(stage.node()) if lingers else "")["spec"]
    stage.make("v1", "Pod", "child", owners=[owned_by(owner)], spec=spec)
    stalled, reads = contextlib.ExitStack(), []

    def collects_late(exchange):
        if exchange.route.endswith("/pods/child"):
            reads.append(exchange)
        if len(reads) == 2:
            stalled.close()

    with stalled, ApiProxy(plane, collects_late) as proxy:
        stalled.enter_context(plane.manager_relay.stalled())
        api.delete(owner)
        result = kstale.json("owners", "check", "-s", proxy.url)
    assert (result.code, result.items) == (0, [])
    assert len(reads) >= 2


def test_an_owner_created_during_the_scan_is_not_missing(plane, kstale, stage):
    stage.config_map("child", owners=[owned_by(stage.make("v1", "Secret", "late"))])

    def listed_too_early(exchange):
        return exchange.route.endswith("/secrets") and not exchange.reply(
            200, '{"metadata":{},"items":null}'
        )

    with ApiProxy(plane, listed_too_early) as proxy:
        assert kstale("owners", "check", "-s", proxy.url).code == 0


def test_a_restricted_user_gets_a_partial_result_and_no_false_finding(kstale, stage):
    stage.config_map("child", owners=[owned_by(stage.make("v1", "Secret", "hidden"))])
    user = stage.user([allow("get list", "configmaps")])
    check = kstale.json("owners", "check", "--as", user)
    assert (check.code, findings(check)) == (3, {"child": ("OwnerUnreadable", "unknown")})
    tree = kstale("owners", "tree", "--as", user)
    assert tree.code == 0 and "configmap/child" in tree.out
    assert tree.out.count("Could not read") == 1


def test_a_reused_plural_resolves_as_in_kubectl(kstale, stage, api):
    definition = stage.definition("Service")
    group = definition["spec"]["group"]
    stage.custom(definition, "web")
    stage.make("v1", "Service", "web", spec={"ports": [{"port": 80}]})
    assert kstale.json("owners", "tree", "services/web").items[0]["object"]["apiVersion"] == "v1"
    assert f"service.{group}/web" in kstale("delete", f"services.{group}/web", "--dry-run").out
    typo = kstale("owners", "tree", "deploymnet/web")
    assert typo.code == 2 and "did you mean deployments.apps" in typo.err


def test_secrets_are_asked_for_as_metadata_and_text_stays_text(plane, kstale, stage):
    name = unique('[red]\x1b[2J"$(x)<b>')
    owner = stage.make(
        "v1", "Secret", "owner", stringData={"a": "hunter2"}, meta={"annotations": {"a": "hunter2"}}
    )
    stage.config_map(
        "child", owners=[owned_by(owner, name=name, apiVersion="x/v1", uid="x"), owned_by(owner)]
    )
    with ApiProxy(plane) as proxy:
        outputs = [
            kstale("owners", "tree", "cm/child", "--up", "-s", proxy.url, "-v", "-o", output).text
            for output in ("table", "json", "yaml", "dot", "mermaid")
        ]
        outputs.append(kstale("delete", "secret/owner", "--yes", "-s", proxy.url).text)
    assert not any("hunter2" in text or "\x1b" in text for text in outputs)
    assert "[red]\\x1b[2J" in outputs[0] and "<b>" not in outputs[4]
    about_secrets = [r for r in proxy.requests if "/secrets" in r.route]
    assert {r.method for r in about_secrets} == {"GET", "DELETE"}
    assert all(
        r.headers["Accept"].startswith("application/json;as=PartialObjectMetadata")
        for r in about_secrets
    )
    assert json.loads(proxy.writes[0].body)["preconditions"] == {"uid": uid_of(owner)}
