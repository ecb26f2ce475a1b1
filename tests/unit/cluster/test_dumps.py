"""`--from`: the layouts that people have, and what a dump cannot show."""

import gzip
import io
import json
import sys
import tarfile
import zipfile
from collections import Counter
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from kstale.cluster.dumps import files
from kstale.controllers.finder import SEARCHED_TYPES
from kstale.diagnose.snapshot.trimming import pick, tree_of
from kstale.model.gaps import Gap
from kstale.model.resources import EVENTS, NAMESPACES, NODES, PODS
from tests.cluster.reports import root
from tests.sandbox.broken import EXAMPLE
from tests.sandbox.running import Kstale

FIRST_FORMAT = Path(__file__).parents[2] / "release" / "snapshot-1.tar.gz"
WITH_FINDINGS = FIRST_FORMAT.with_name("snapshot-1-1b62d46.tar.gz")
HELD = {"deletionTimestamp": "2024-05-01T10:00:00Z", "finalizers": ["example.com/hold"]}


def made(kind, name, version="v1", created="2024-05-01T09:00:00Z", **metadata):
    metadata |= {"name": name, "namespace": "shop", "uid": name, "creationTimestamp": created}
    return {"apiVersion": version, "kind": kind, "metadata": metadata}


STUCK, LATER = (
    made("ConfigMap", "held", **HELD),
    made("ConfigMap", "b", "v1", "2024-05-01T12:00:00Z"),
)
BOTH = [STUCK, LATER]
BARE = [{"metadata": each["metadata"]} for each in BOTH]
AS_LIST = json.dumps({"apiVersion": "v1", "kind": "List", "items": BOTH})
TYPED = {"apiVersion": "v1", "kind": "ConfigMapList", "items": BARE}
LAYOUTS = {
    "a list": {"all.json": AS_LIST},
    "values in a row": {"all.json": "\n".join(json.dumps(each, indent=1) for each in BOTH)},
    "documents": {"all.yaml": yaml.safe_dump_all(BOTH)},
    "cluster-info": {"shop/configmaps.json": json.dumps(TYPED), "shop/web/logs.txt": "{["},
    "must-gather": {
        "image/namespaces/shop/core/configmaps.yaml": yaml.safe_dump(TYPED),
        "image/namespaces/shop/core/configmaps/held.yaml": yaml.safe_dump(STUCK),
    },
    "support bundle": {"b/cluster-resources/configmaps/shop.json": json.dumps(BARE)},
    "redacted": {"all.yaml": "---\n".join(yaml.safe_dump(o) + "ip: ***HIDDEN***\n" for o in BOTH)},
}


def tar_of(contents):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, data in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def zip_of(contents):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return packed.getvalue()


@pytest.fixture
def kstale(tmp_path):
    """Its kubeconfig is broken, so a command that read it would fail."""
    (tmp_path / "kubeconfig").write_text("{[")
    return Kstale(tmp_path, tmp_path / "kubeconfig")


def folder_of(kstale, contents):
    for name, text in contents.items():
        (path := kstale.home / "dump" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return "dump"


def stuck_in(kstale, dump):
    result = kstale.json("finalizers", "--from", dump)
    return result.code, [item["object"]["name"] for item in result.items]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_read(kstale, layout):
    assert stuck_in(kstale, folder_of(kstale, LAYOUTS[layout])) == (1, ["held"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("layout", ["a list", "documents"])
def test_a_file_from_windows_reads_like_a_clean_one(kstale, layout, encoding):
    saved = {n: text.replace("\n", "\r\n").encode(encoding) for n, text in LAYOUTS[layout].items()}
    assert stuck_in(kstale, folder_of(kstale, saved)) == (1, ["held"])


@pytest.mark.parametrize("pack", [tar_of, zip_of, lambda c: zip_of({"inner.tgz": tar_of(c)})])
def test_an_archive_is_read_without_being_unpacked(kstale, pack):
    (kstale.home / "dump").write_bytes(pack({"../escaped.json": AS_LIST.encode()}))
    assert stuck_in(kstale, "dump") == (1, ["held"])
    assert not list(kstale.home.parent.rglob("escaped.json"))


def test_ages_are_judged_by_the_dumps_own_time(kstale):
    dump = folder_of(kstale, {"one.json": json.dumps(TYPED | {"items": [STUCK]})})
    result = kstale.json("finalizers", "configmaps", "-n", "shop", "--from", dump)
    assert (result.code, result.items, result.report["younger"]) == (3, [], 1)
    assert "may be older than it looks" in result.report["gaps"][0]["message"]


ABSENT_OWNER = {"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": "other"}


@pytest.mark.parametrize(
    ("name", "kind", "is_whole"),
    [
        ("a.json", "List", False),
        ("a.json", "ConfigMapList", False),
        ("b/cluster-resources/configmaps/shop.json", "ConfigMapList", True),
    ],
    ids=["kubectl get", "kubectl get --raw, which can have a selector", "a bundle"],
)
def test_only_a_whole_list_shows_that_an_owner_is_missing(kstale, name, kind, is_whole):
    items = [made("ConfigMap", "child", ownerReferences=[ABSENT_OWNER]), LATER]
    dump = folder_of(kstale, {name: json.dumps(TYPED | {"kind": kind, "items": items})})
    result = kstale("owners", "check", "--from", dump)
    assert result.code == (1 if is_whole else 3)
    assert ("does not exist" in result.out, " patch " in result.out) == (is_whole, is_whole)


@pytest.mark.parametrize("is_complete", [True, False])
def test_the_lists_of_cluster_info_are_whole(kstale, is_complete):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "gone", "uid": "gone"}
    later = made("ReplicaSet", "b", "apps/v1", "2024-05-01T12:00:00Z")
    lists = {
        "Node": [cluster_object("Node", "a")],
        **{kind: [] for kind in ("Event", "Service", "DaemonSet", "Deployment")},
        **({"ReplicationController": []} if is_complete else {}),
        "ReplicaSet": [later],
        "Pod": [made("Pod", "p", ownerReferences=[owner])],
    }
    contents = {
        f"shop/{kind.lower()}s.json": json.dumps(
            {"apiVersion": "apps/v1" if kind[0] == "D" or "Set" in kind else "v1"}
            | {"kind": f"{kind}List", "items": items}
        )
        for kind, items in lists.items()
    }
    result = kstale("owners", "check", "--from", folder_of(kstale, contents))
    assert result.code == (1 if is_complete else 3)


def test_one_namespace_is_no_all_clear_for_the_others(kstale):
    dump = folder_of(kstale, {"a.json": json.dumps(TYPED | {"items": [LATER]})})
    assert kstale("finalizers", "configmaps", "-n", "shop", "--from", dump).code == 0
    assert kstale("finalizers", "configmaps", "-A", "--from", dump).code == 3
    assert {item["status"] for item in kstale.json("doctor", "--from", dump).items} == {"unknown"}


def test_an_unreadable_file_is_named_and_the_rest_is_used(kstale):
    bad = {"cut.json": AS_LIST[:-20], "bad.yaml": "a: [", "cut.tgz": tar_of({"a.json": b"{}"})[:30]}
    result = kstale.json("finalizers", "--from", folder_of(kstale, bad | {"all.json": AS_LIST}))
    assert (result.code, len(result.items)) == (1, 1)
    assert {g["resource"] for g in result.report["gaps"] if g["reason"] == "UnreadableFile"} == {
        *bad
    }


def test_an_owner_that_the_dump_lacks_is_unknown_and_not_missing(kstale):
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "agent"}
    dump = folder_of(kstale, {"pod.json": json.dumps(made("Pod", "p", ownerReferences=[owner]))})
    result = kstale("owners", "check", "--from", dump)
    assert result.code == 3 and "It may still exist" in result.out
    assert result.out.startswith("Found no bad owner reference in the cluster, but could not")


@pytest.mark.parametrize(
    "words", ["delete cm/held --yes", "finalizers --patch -y", "doctor --probe"]
)
def test_every_write_is_refused(kstale, words):
    result = kstale(*words.split(), "--from", folder_of(kstale, LAYOUTS["a list"]))
    assert result.code == 2 and "dump" in result.err and not (kstale.home / "state").exists()


@pytest.mark.parametrize("content", [None, b"", b"just words", b"\x00\xff\xfe"])
def test_what_is_no_dump_gets_a_clear_error(kstale, content):
    if content is not None:
        (kstale.home / "input.yaml").write_bytes(content)
    result = kstale("doctor", "--from", "input.yaml")
    assert result.code == 3 and "input.yaml" in result.err and not result.out


def test_no_socket_is_opened(kstale):
    script = """import os, sys
forbidden = ("socket.__new__", "socket.getaddrinfo")
sys.addaudithook(lambda event, _: event in forbidden and os._exit(99))
import runpy
runpy.run_module("kstale", run_name="__main__")"""
    result = kstale("doctor", "--from", EXAMPLE, command=(sys.executable, "-c", script))
    assert result.code == 1 and "example.com/hold" in result.out, result.text


def test_a_snapshot_sends_to_the_live_cluster_for_a_probe(kstale):
    (lag,) = (i for i in kstale.json("doctor", "--from", FIRST_FORMAT).items if i["check"] == "lag")
    assert "on the live cluster" in lag["summary"] and "doctor --probe" not in lag["summary"]
    assert lag["next"].startswith("kstale lag --probe --context sandbox")


def test_the_limits_on_size_and_nesting_leave_a_gap(tmp_path, monkeypatch):
    def gaps(data):
        (tmp_path / "dump").write_bytes(data)
        found = files.DumpFiles(str(tmp_path / "dump"), lambda share: None)
        return " ".join(each.message for each in found if isinstance(each, Gap))

    nested = {"a.json": b"{}"}
    for _ in range(files.DEEPEST_ARCHIVE):
        nested = {"a.zip": zip_of(nested)}
    assert not gaps(nested["a.zip"]) and "nested more than" in gaps(zip_of(nested))
    monkeypatch.setattr(files, "MOST_FILE_BYTES", 2**20)
    monkeypatch.setattr(files, "MOST_BYTES", 4 * 2**20)
    assert "larger than the limit" in gaps(gzip.compress(b" " * 2**21))
    assert "the rest was not read" in gaps(tar_of({f"{n}.json": b" " * 2**20 for n in range(6)}))


def test_a_snapshot_with_findings_opens_whole(kstale):
    doctor = kstale.json("doctor", "--from", WITH_FINDINGS).report
    assert doctor["gaps"] == [] and {
        p["reason"]: p["object"]["name"] for p in doctor["problems"]
    } == {
        "NodeNotReady": "worker-2",
        "NoMatchingPods": "front",
        "QuotaExceeded": "api-f4d6b8f77",
        "ControllerLeaderless": "shop-operator",
        "ControllerNotVisible": "invoices",
    }
    lag = kstale.json("lag", "--from", WITH_FINDINGS)
    evidence = Counter(row["evidence"] for row in lag.items)
    assert evidence == {"watch-cache": 57, "status": 3, "lease": 2, "generation": 1}
    assert [finding["reason"] for finding in lag.report["findings"]] == ["ControllerLeaderless"]


@pytest.mark.parametrize("snapshot", [EXAMPLE, FIRST_FORMAT, WITH_FINDINGS])
def test_the_example_and_the_first_format_open_whole(kstale, snapshot):
    stuck = kstale.json("finalizers", "--from", snapshot)
    assert (stuck.code, stuck.report["gaps"]) == (1, [])
    assert root(stuck.items[0])["object"]["name"] == "invoices"
    why = kstale.json("why", "deploy/api", "-n", "orders", "--from", snapshot)
    assert "exceeded quota" in root(why.items[0])["message"]


def test_a_snapshot_that_was_cut_off_gives_no_all_clear(kstale):
    (kstale.home / "cut.tar.gz").write_bytes(EXAMPLE.read_bytes()[: EXAMPLE.stat().st_size // 2])
    assert kstale("owners", "check", "--from", "cut.tar.gz").code == 3


KEYS = st.sampled_from(["spec", "name", "data"])
VALUES = st.recursive(
    st.just("private"), lambda v: st.lists(v, max_size=2) | st.dictionaries(KEYS, v, max_size=3)
)


@given(VALUES, VALUES)
def test_the_allow_list_lets_nothing_through_beside_or_below_a_path(beside, below):
    value = {"spec": {"name": {"data": below}, "data": beside}, "data": beside}
    assert "private" not in json.dumps(pick(value, tree_of(["spec.name"])))


def cluster_object(kind, name):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "uid": name}}


def typed(resource, *items):
    head = {"apiVersion": resource.api_version, "kind": f"{resource.kind}List"}
    return json.dumps(head | {"items": items})


def bundle(listed, collected, folder="b/cluster-resources"):
    """Nothing in it could be the controller of its one stuck object."""
    everyone = [cluster_object("Namespace", name) for name in listed]
    contents = {"namespaces.json": typed(NAMESPACES, *everyone)}
    for each in (*SEARCHED_TYPES, PODS, EVENTS):
        for place in collected if each.namespaced else [""]:
            contents[f"{each.plural}/{place}".rstrip("/") + ".json"] = typed(each)
    contents["configmaps/shop.json"] = json.dumps(TYPED)
    return {f"{folder}/{name}": text for name, text in contents.items()}


EVERY = ["default", "kube-node-lease", "kube-public", "kube-system", "shop", "ops"]
A_FEW = ["default", "kube-system", "shop"]


@pytest.mark.parametrize(
    ("listed", "collected", "reason"),
    [
        (EVERY, EVERY, "ControllerNotVisible"),
        (["shop"], ["shop"], "ControllerUnknown"),
        (A_FEW, A_FEW, "ControllerUnknown"),
        (EVERY, EVERY[:-1], "ControllerUnknown"),
    ],
    ids=["whole", "one namespace", "a few", "a namespace left out"],
)
def test_only_a_whole_dump_shows_that_there_is_no_controller(kstale, listed, collected, reason):
    dump = folder_of(kstale, bundle(listed, collected))
    cause = root(kstale.json("finalizers", "cm/held", "-n", "shop", "--from", dump).items[0])
    is_whole = reason == "ControllerNotVisible"
    assert (cause["reason"], "--patch" in str(cause["fix"])) == (reason, is_whole)


@pytest.mark.parametrize(
    ("name", "text", "is_whole"),
    [
        ("nodes.yaml", typed(NODES, cluster_object("Node", "a")), True),
        ("nodes/a.yaml", yaml.safe_dump(cluster_object("Node", "a")), False),
        (
            "nodes.yaml",
            typed(NODES, cluster_object("Node", "a"))[:-1] + ', "metadata": {"continue": "x"}}',
            False,
        ),
    ],
    ids=["a list", "a folder of objects", "a first page"],
)
def test_only_a_whole_list_shows_that_a_node_is_gone(kstale, name, text, is_whole):
    pod = made("Pod", "p", **HELD, deletionGracePeriodSeconds=30) | {"spec": {"nodeName": "b"}}
    contents = {f"i/cluster-scoped-resources/core/{name}": text, "pod.json": json.dumps(pod)}
    contents["later.json"] = json.dumps(LATER)
    result = kstale("finalizers", "pod/p", "--from", folder_of(kstale, contents))
    assert ("node/b no longer exists" in result.out) == is_whole and result.code == 1


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("order", [BOTH, BOTH[::-1]])
def test_what_was_joined_without_dashes_is_all_read(kstale, order, listed):
    documents = [{"apiVersion": "v1", "items": [o], "kind": "List"} if listed else o for o in order]
    dump = folder_of(kstale, {"all.yaml": "".join(map(yaml.safe_dump, documents))})
    assert stuck_in(kstale, dump) == (1, ["held"])


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
@pytest.mark.parametrize("write", [json.dumps, lambda value: f"---\n{yaml.safe_dump(value)}"])
def test_logs_between_the_lists_are_passed_over_whatever_they_hold(kstale, write, encoding):
    title = "logs for container main of pod shop/web"
    log = f"==== START {title} ====\n---\n{{[ caf\xe9 \x1b\x00 no new line==== END {title} ====\n"
    first, second = (write(TYPED | {"items": [each]}) + "\n" for each in (LATER, STUCK))
    (kstale.home / "dump").write_text(first + log + second + log, encoding=encoding)
    result = kstale.json("finalizers", "--from", "dump")
    assert len(result.items) == 1 and "UnreadableFile" not in result.out


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zip_of({"a.tar.gz": data})])
def test_a_snapshot_that_was_packed_again_opens_whole(kstale, pack):
    (kstale.home / "again").write_bytes(pack(EXAMPLE.read_bytes()))
    again, plain = (kstale.json("finalizers", "--from", each) for each in ("again", EXAMPLE))
    assert (again.code, len(again.items), again.report["gaps"]) == (1, len(plain.items), [])


@pytest.mark.parametrize(("name", "is_whole"), [("core/configmaps.json", True), ("a.json", False)])
def test_a_plain_list_is_whole_only_where_must_gather_puts_it(kstale, name, is_whole):
    dump = folder_of(kstale, {f"namespaces/shop/{name}": AS_LIST})
    result = kstale("finalizers", "cm/other", "-n", "shop", "--from", dump)
    assert result.code == 3 and ("does not exist" in result.err) == is_whole


@pytest.mark.parametrize("command", ["finalizers", "why"])
def test_lists_that_may_have_had_a_selector_earn_no_destructive_command(kstale, command):
    dump = folder_of(kstale, bundle(EVERY, EVERY, folder="raw"))
    cause = root(kstale.json(command, "cm/held", "-n", "shop", "--from", dump).items[0])
    ask = "kstale finalizers configmap/held --context THE-DUMPED-CLUSTER -n shop"
    assert (cause["fix"], "This dump may lack" in cause["advice"]) == ([ask], True)


def gaps_of_files(kstale, dump):
    gaps = kstale.json("finalizers", "--from", dump).report["gaps"]
    return [gap["resource"] for gap in gaps if gap["reason"] == "UnreadableFile"]


def test_a_bundles_ingresses_and_types_are_read_without_their_kinds(kstale):
    verbs = ["delete", "list", "watch"]
    types = {"v1": ("configmaps", "ConfigMap"), "networking.k8s.io/v1": ("ingresses", "Ingress")}
    served = [
        {
            "groupVersion": version,
            "resources": [{"name": name, "kind": kind, "namespaced": True, "verbs": verbs}],
        }
        for version, (name, kind) in types.items()
    ]
    ingresses = [{"metadata": made("Ingress", "site", **HELD)["metadata"]}]
    contents = {"resources.json": served, "ingress/shop.json": ingresses}
    contents["configmaps/shop.json"] = BARE
    dump = folder_of(
        kstale, {f"b/cluster-resources/{n}": json.dumps(v) for n, v in contents.items()}
    )
    result = kstale.json("finalizers", "-n", "shop", "--from", dump)
    assert sorted(item["object"]["kind"] for item in result.items) == ["ConfigMap", "Ingress"]
    assert not {"*", "b/cluster-resources/ingress/shop.json"} & {
        gap["resource"] for gap in result.report["gaps"]
    }


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    "collected",
    [bytes(1024), tar_of({"etc/a.yaml": b"a: [", "b.json": b"{"}), b"\x00\x01 cut off"],
    ids=["an empty tar", "a tar of other files", "no tar at all"],
)
def test_what_a_bundle_has_copied_from_a_pod_is_no_gap(kstale, collected, is_packed):
    contents = {
        "b/a-collector/web/files.tar": collected,
        "b/cluster-resources/configmaps/shop.json": json.dumps(BARE).encode(),
        "b/cluster-resources/pods/shop.json": b"[{",
    }
    dump = folder_of(kstale, {"b.tgz": tar_of(contents)} if is_packed else contents)
    dump += "/b.tgz" if is_packed else ""
    assert gaps_of_files(kstale, dump) == ["b/cluster-resources/pods/shop.json"]


def test_an_empty_tar_holds_nothing(kstale):
    assert gaps_of_files(kstale, folder_of(kstale, {"a.tar": bytes(1024), "b.json": AS_LIST})) == []
