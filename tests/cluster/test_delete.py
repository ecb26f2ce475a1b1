"""`delete`, and its preview against what the real garbage collector does."""

import random
import signal
from collections import Counter

import pytest

from kstale.change.deletion.cascade import Cascade
from kstale.change.deletion.preview import preview
from kstale.cluster.connection import Cluster, Feedback
from kstale.model.connection_options import ConnectionOptions
from kstale.model.reports.delete import Policy
from kstale.model.resources import CONFIG_MAPS
from tests.sandbox.processes import eventually
from tests.sandbox.running import read_until
from tests.sandbox.servers import ApiProxy
from tests.sandbox.staging import HOLD, allow, name_of, owned_by, template, uid_of

GRAPHS = 150


def outcomes(result, field="outcome"):
    return {item["object"]["name"]: item[field] for item in result.items}


def random_graph(stage, chance, prefix):
    nodes = []
    for number in range(chance.randint(6, 12)):
        wanted = 0 if number == 0 or chance.random() < 0.1 else chance.choice([1, 1, 1, 1, 2])
        owners = [
            owned_by(o, chance.random() < 0.75)
            for o in chance.sample(nodes, min(wanted, len(nodes)))
        ]
        held = [HOLD] * (chance.random() < 0.12)
        nodes.append(stage.config_map(f"{prefix}-{number}", owners=owners, finalizers=held))
    return nodes


def settle(api, stage):
    """The namespace's ConfigMaps, once the collector has passed over them several times idle."""

    def state():
        api.wait_gone(api.create({"apiVersion": "v1", "kind": "Secret", "metadata": marker}))
        items = api.call("GET", f"/api/v1/namespaces/{stage.name}/configmaps")["items"]
        return {uid_of(item): item["metadata"] for item in items}

    nobody = {"apiVersion": "v1", "kind": "Secret", "name": "nobody", "uid": "nobody"}
    marker = {"generateName": "marker-", "namespace": stage.name, "ownerReferences": [nobody]}

    def stable():
        first = state()
        return all(state() == first for _ in range(15)) and first

    return eventually(stable, "the collector to settle", 180)


def observed(before, after, policy, target):
    if after is None:
        return "deleted"
    if "deletionTimestamp" in after:
        return "blocked"
    owners = [{r["uid"] for r in m.get("ownerReferences", ())} for m in (before["metadata"], after)]
    return "orphaned" if policy is Policy.ORPHAN and target in owners[0] - owners[1] else "kept"


def test_previews_of_random_graphs_match_the_real_collector(plane, api, stage):
    chance = random.Random(20261225)
    graphs = [(list(Policy)[n % 3], random_graph(stage, chance, f"g{n}")) for n in range(GRAPHS)]
    settle(api, stage)
    options = ConnectionOptions(kubeconfig=str(plane.kubeconfig), namespace=stage.name)
    view = Cluster(options, Feedback(), "kstale").view()
    view.scan(stage.name)
    predicted = {}
    for policy, nodes in graphs:
        target = view.object(CONFIG_MAPS, stage.name, name_of(nodes[0]))
        items = preview(view, Cascade(view, [target]), policy)[0].items
        predicted |= {item.object.uid: item for item in items}
    for policy, nodes in graphs:
        api.delete(nodes[0], policy.title())

    def compare(field):
        after, seen = settle(api, stage), Counter()
        for policy, nodes in graphs:
            for node in nodes:
                item = predicted.get(uid_of(node))
                really = observed(node, after.get(uid_of(node)), policy, uid_of(nodes[0]))
                seen[really] += 1
                if item is None or item.certain:
                    assert really == (getattr(item, field) if item else "kept"), (
                        policy,
                        name_of(node),
                    )
        return after, seen

    after, seen = compare("outcome")
    assert min(seen[fate] for fate in ("deleted", "blocked", "orphaned", "kept")) > 20
    for _, nodes in graphs:
        for node in (
            node for node in nodes if HOLD in after.get(uid_of(node), {}).get("finalizers", ())
        ):
            index = api.get(node)["metadata"]["finalizers"].index(HOLD)
            patch = [{"op": "remove", "path": f"/metadata/finalizers/{index}"}]
            path = f"/api/v1/namespaces/{stage.name}/configmaps/{name_of(node)}"
            api.call("PATCH", path, patch, "application/json-patch+json")
    compare("eventually")

    for policy in Policy:
        items = [
            predicted[uid_of(n)]
            for p, nodes in graphs
            if p is policy
            for n in nodes
            if uid_of(n) in predicted
        ]
        uncertain = sum(not item.certain for item in items)
        print(f"{policy}: {uncertain} of {len(items)} uncertain")
        assert uncertain <= len(items) * (0.1 if policy is Policy.FOREGROUND else 0)


@pytest.mark.parametrize(
    ("kind", "policy", "total"),
    [("Deployment", "background", 4), ("StatefulSet", "Foreground", 3), ("Job", "background", 2)],
)
def test_real_workloads_are_followed_until_they_are_gone(kstale, api, stage, kind, policy, total):
    if kind == "Job":
        stage.make(
            "batch/v1", "Job", "app", spec={"template": template("app", restartPolicy="Never")}
        )
    else:
        stage.workload(kind, "app", replicas=2)
    pods = stage.pods(2 if kind == "Deployment" else 1)
    result = kstale.json("delete", kind, "app", f"--cascade={policy}", "--yes")
    assert (result.code, [item["outcome"] for item in result.items]) == (0, ["deleted"] * total)
    assert result.items[0]["object"]["kind"] == kind or policy == "Foreground"
    assert result.items[-1]["object"]["kind"] == (kind if policy == "Foreground" else "Pod")
    assert not any(map(api.get, pods))


def test_nothing_changes_without_consent(plane, kstale, api, stage):
    owner = stage.config_map("owner")
    stage.config_map("child", owners=[owned_by(owner)])
    with ApiProxy(plane) as proxy:
        words = ("delete", "cm/owner", "-s", proxy.url)
        for spelling in ("--dry-run", "--dry-run=client", "--dry-run=server"):
            dry = kstale(*words, spelling)
            assert dry.code == 0 and "--cascade=orphan deletes 1 and orphans 1" in dry.out
        assert kstale(*words).code == 2
        declined = kstale.answering("", *words)
        assert declined.code == 1 and f"context sandbox ({proxy.url})" in declined.err
        assert not proxy.writes and api.get(owner) == owner
        assert kstale.answering("y", *words).code == 0
    assert not api.get(owner)


def test_a_refused_dry_run_exits_1_and_gaps_are_admitted(kstale, stage):
    stage.config_map("a")
    result = kstale(
        "delete", "cm/a", "--dry-run", "--as", stage.user([allow("get list", "configmaps")])
    )
    assert result.code == 1 and "was refused" in result.out and "may be incomplete" in result.out


def test_a_retry_does_not_replace_the_policy_in_force(kstale, api, stage):
    owner = stage.config_map("owner", finalizers=["orphan"])
    child = stage.config_map("child", owners=[owned_by(owner)])
    refused = kstale("delete", "cm/owner", "--yes")
    assert refused.code == 1 and "--cascade=orphan" in refused.err and api.get(owner)
    assert kstale("delete", "cm/owner", "--yes", "--cascade", "orphan").code == 0
    assert "ownerReferences" not in api.get(child)["metadata"]


def test_an_object_recreated_after_the_preview_is_left_alone(plane, kstale, api, stage):
    old = stage.config_map("a")

    def recreate(exchange):
        if exchange.command == "DELETE" and b"dryRun" not in exchange.body:
            api.delete(old)
            stage.config_map("a")

    with ApiProxy(plane, recreate) as proxy:
        result = kstale("delete", "cm/a", "--yes", "-s", proxy.url)
    assert result.code == 1 and "was replaced" in result.out and api.get(old)


def test_a_timeout_names_what_is_left_and_ctrl_c_says_that_it_goes_on(kstale, api, stage):
    owner = stage.config_map("owner", finalizers=[HOLD])
    stage.config_map("shielded", owners=[owned_by(owner)])
    dry = kstale.json("delete", "cm/owner", "--dry-run")
    assert outcomes(dry) == {"owner": "blocked", "shielded": "kept"}
    assert set(outcomes(dry, "eventually").values()) == {"deleted"}
    waiting = kstale.start("delete", "cm/owner", "--yes", "-v")
    api.wait_deleting(owner)
    read_until(waiting.stderr, lambda line: "/configmaps/shielded 200" in line)
    waiting.send_signal(signal.SIGINT)
    interrupted = kstale.finish(waiting)
    assert interrupted.code == 130 and "The delete goes on" in interrupted.err
    late = kstale("delete", "cm/owner", "--yes", "--timeout=1s")
    assert late.code == 1 and f"finalizer {HOLD}" in late.out and "configmap/shielded" in late.out
    assert kstale("delete", "cm/owner", "--yes", "--wait=false").code == 0


def test_a_namespace_preview_shows_content_data_at_risk_and_hidden_deletes(kstale, api, stage):
    _, claim = stage.bound_volume(reclaim="Delete")
    pod = stage.pod("db", stage.node(ready=False), claim)
    stage.config_map("app", finalizers=["resources-finalizer.argocd.argoproj.io/foreground"])
    result = kstale.json("delete", "ns", stage.name, "--dry-run")
    assert {
        stage.name: "blocked",
        "db": "blocked",
        "data": "kept",
        "app": "kept",
    }.items() <= outcomes(result).items()
    assert set(outcomes(result, "eventually").values()) == {"deleted"}
    data, hidden, *hangs = result.report["warnings"]
    assert any("pod/db" in each for each in hangs)
    assert "persistentvolumeclaim/data" in data and "Argo CD" in hidden
    api.delete(stage.namespace)
    api.wait_deleting(pod)
    assert not api.is_deleting(claim)


def test_a_definitions_preview_includes_instances_and_their_dependents(kstale, stage):
    definition = stage.definition()
    stage.config_map("child", owners=[owned_by(stage.custom(definition, "one"))])
    result = kstale.json("delete", "crd", name_of(definition), "--cascade=orphan", "--dry-run")
    assert outcomes(result) == dict.fromkeys([name_of(definition), "one", "child"], "deleted")
