"""Undoing a delete or a repair: backups, `history` and `restore`."""

import shutil
from pathlib import Path

import pytest

from tests.cluster.reports import results
from tests.sandbox.faults import ADMISSION, MISSING_SERVICE, webhook_for
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.running import Kstale
from tests.sandbox.staging import CONTAINERS, HOLD, Stage, name_of, owned_by, template, uid_of

RELEASED_RUN = next((Path(__file__).parents[1] / "release" / "backups-15c63a5").iterdir())
TRICKY = {"account": "012345678901", "answer": "N", "time": "12:30", "none": "null", "big": "1e3"}


def deleted(kstale, *words):
    """Returns the name of the run."""
    result = kstale.json("delete", *words, "--yes")
    assert result.code == 0, result.text
    return Path(result.report["journal"]).parent.name


def saved(kstale, run):
    (item,) = kstale.json("history", run).items
    return {(o["object"]["kind"], o["object"]["name"]) for o in item["objects"] if o["backup"]}


def test_a_namespace_comes_back_with_its_owners_but_no_empty_secret(kstale, api, stage):
    parent = stage.config_map("parent", data=TRICKY)
    child = stage.config_map("child", owners=[owned_by(parent)])
    secret = stage.make("v1", "Secret", "login", stringData={"password": "hunter2"})
    web = stage.workload("Deployment", "web", replicas=2)
    service = stage.make("v1", "Service", "web", spec={"ports": [{"port": 80}]})
    once = {"spec": {"containers": CONTAINERS, "restartPolicy": "Never"}}
    job = stage.make("batch/v1", "Job", "job", spec={"template": once, "suspend": True})
    stage.pods(2)
    run = deleted(kstale, f"ns/{stage.name}")
    assert not {"Pod", "ReplicaSet", "Event"} & {kind for kind, _ in saved(kstale, run)}
    stored = "".join(path.read_text() for path in kstale.home.glob("state/kstale/*/*"))
    assert "hunter2" not in stored and "aHVudGVyMg" not in stored

    plan = kstale("restore", run, "--dry-run")
    assert "Plan for context sandbox" in plan.out and "an empty Secret would pass" in plan.out
    assert not api.get(stage.namespace)
    result = kstale.json("restore", run, "--yes")
    assert (result.code, results(result)["login"]) == (1, "refused"), result.text
    assert all(map(api.get, (web, service, job))) and not api.get(secret)
    assert api.get(parent)["data"] == TRICKY and uid_of(api.get(parent)) != uid_of(parent)
    assert api.get(child)["metadata"]["ownerReferences"][0]["uid"] == uid_of(api.get(parent))
    stage.pods(2)


def test_a_crd_comes_back_before_its_objects(kstale, api, stage):
    definition = stage.definition()
    widget = stage.custom(definition, "w", spec={"size": 3})
    result = kstale.json("restore", deleted(kstale, f"crd/{name_of(definition)}"), "--yes")
    assert (result.code, set(results(result).values())) == (0, {"restored"}), result.text
    assert api.get(widget)["spec"] == {"size": 3}


def test_a_reference_to_an_owner_that_is_gone_is_dropped(kstale, api, stage):
    parent = stage.config_map("parent")
    child = stage.config_map("child", owners=[owned_by(parent)])
    result = kstale.json("restore", deleted(kstale, "cm/parent"), "cm/child", "--yes")
    assert (result.code, results(result)) == (0, {"child": "restored"})
    assert "ownerReferences" not in api.get(child)["metadata"] and not api.get(parent)


def test_what_exists_is_left_alone_even_if_it_appears_at_the_prompt(kstale, api, stage):
    old = stage.config_map("settings", data={"a": "old"})
    run = deleted(kstale, "cm/settings")
    assert kstale("restore", run).code == 2
    assert kstale.answering("n", "restore", run).code == 1 and not api.get(old)
    kstale.at_the_prompt(lambda _: stage.config_map("settings", data={"a": "new"}), "restore", run)
    again = kstale.json("restore", run, "--yes")
    assert (again.code, results(again)) == (0, {"settings": "exists"})
    assert api.get(old)["data"] == {"a": "new"}


def test_a_claim_returns_to_its_retained_volume(kstale, api, stage):
    volume, claim = stage.bound_volume()
    run = deleted(kstale, "pvc/data")
    eventually(lambda: api.get(volume)["status"]["phase"] == "Released")
    result = kstale.json("restore", run, "--yes")
    assert (result.code, results(result)) == (0, {"data": "restored"}), result.text
    eventually(lambda: api.get(claim)["status"]["phase"] == "Bound")
    assert api.get(volume)["spec"]["claimRef"]["uid"] == uid_of(api.get(claim))


@pytest.mark.parametrize("fate", ["is gone", "has gone to another claim", "is not retained"])
def test_a_claim_never_gets_another_volume(kstale, api, stage, fate):
    volume, claim = stage.bound_volume()
    run = deleted(kstale, "pvc/data")
    eventually(lambda: api.get(volume)["status"]["phase"] == "Released")
    if fate == "is gone":
        api.delete(volume)
        api.wait_gone(volume)
    elif fate == "is not retained":
        api.patch(volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
    else:
        api.patch(volume, {"spec": {"claimRef": {"name": "other", "uid": None}}})
    result = kstale.json("restore", run, "--yes")
    assert result.code == 1 and fate in result.items[0]["detail"] and not api.get(claim)


def test_a_namesake_of_the_volume_does_not_get_the_claim(kstale, api, stage):
    volume, claim = stage.bound_volume()
    run = deleted(kstale, "pvc/data", f"pv/{name_of(volume)}")
    spec = volume["spec"] | {"csi": {"driver": "disk.example.com", "volumeHandle": "other"}}
    other = stage.cluster_object("v1", "PersistentVolume", name_of(volume), spec=spec)
    result = kstale.json("restore", run, "--yes")
    assert (result.code, set(results(result).values())) == (1, {"refused"}) and not api.get(claim)
    api.delete(other)
    api.wait_gone(other)
    assert kstale("restore", run, "--yes").code == 0
    eventually(lambda: api.get(claim)["status"]["phase"] == "Bound")
    assert set(results(kstale.json("restore", run, "--yes")).values()) == {"exists"}


def test_what_could_do_harm_comes_back_only_by_name(kstale, api, stage):
    volume, _ = stage.bound_volume("data-db-0")
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    spec = {"selector": {"matchLabels": {"app": "db"}}, "template": template("db"), "replicas": 0}
    spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    database = stage.make("apps/v1", "StatefulSet", "db", spec=spec)
    webhook = webhook_for(stage, "CONNECT", {"service": MISSING_SERVICE})
    stage.cluster_object(
        ADMISSION, "ValidatingWebhookConfiguration", stage.name, webhooks=[webhook]
    )
    run = deleted(kstale, "sts/db", "pvc/data-db-0", f"validatingwebhookconfiguration/{stage.name}")
    api.delete(volume)
    api.wait_gone(volume)
    result = kstale.json("restore", run, "--yes")
    assert (result.code, list(results(result).values())) == (1, ["refused"] * 3)
    assert kstale("restore", run, "sts/db", "--yes").code == 0 and api.get(database)


def test_what_is_still_going_or_lost_its_settings_is_no_success(kstale, api, stage):
    stage.config_map("held", finalizers=[HOLD])
    result = kstale("restore", deleted(kstale, "cm/held", "--no-wait"), "--yes")
    assert result.code == 1 and "still being deleted" in result.text

    other = Stage(api)
    account = {"apiVersion": "v1", "kind": "ServiceAccount"}
    account["metadata"] = {"name": "default", "namespace": other.name}
    eventually(lambda: api.get(account))
    api.patch(account, {"imagePullSecrets": [{"name": "registry"}]})
    result = kstale("restore", deleted(kstale, f"ns/{other.name}"), "--yes")
    # kstale and the controller race to make it.
    lost = "imagePullSecrets" not in api.get(account)
    assert (result.code, "without the settings in" in result.out) == (int(lost), lost)


def test_history_lists_runs_newest_first_and_a_repair_can_be_undone(kstale, api, stage):
    assert (kstale("history").code, kstale.json("history").items) == (0, [])
    stage.config_map("first")
    first, held = deleted(kstale, "cm/first"), stage.stuck("held", data=TRICKY)
    assert kstale("finalizers", "cm/held", "--patch", "--yes", "--force").code == 0
    repair, delete = kstale.json("history").items
    assert (delete["run"], delete["context"]) == (first, "sandbox")
    table = kstale("history", repair["run"]).out
    assert repair["user"] in table and "configmap/held" in table and "--patch" in table
    assert kstale("restore", repair["run"], "--yes").code == 0
    metadata = api.get(held)["metadata"]
    assert metadata["finalizers"] == [HOLD] and "deletionTimestamp" not in metadata
    assert "there is no run" in kstale("history", "nonsense").err


def test_another_clusters_run_is_refused_under_the_same_context_name(kstale, stage):
    stage.config_map("mine")
    run = deleted(kstale, "cm/mine")
    with ControlPlane(manager=False) as other:
        eventually(lambda: "kube-system" in str(other.api.call("GET", "/api/v1/namespaces")))
        result = Kstale(kstale.home, other.kubeconfig)("restore", run, "--yes")
    assert result.code == 1 and "another cluster" in result.err


def test_no_backup_saves_nothing(kstale, api, stage):
    skipped = stage.config_map("skipped")
    assert saved(kstale, deleted(kstale, "cm/skipped", "--no-backup")) == set()
    assert not api.get(skipped)


def test_a_folder_of_the_first_release_restores_with_its_values(kstale, api):
    stage = Stage(api, "released")
    folder = shutil.copytree(RELEASED_RUN, kstale.home / "state" / "kstale" / RELEASED_RUN.name)
    assert "account: 012345678901" in next(folder.iterdir()).read_text()
    (folder / "damaged.yaml").write_text("kind: [")
    assert [item["run"] for item in kstale.json("history").items] == [folder.name]
    result = kstale.json("restore", folder.name, "--yes")
    assert (result.code, results(result)) == (3, {"settings": "restored"}), result.text
    assert [gap["resource"] for gap in result.report["gaps"]] == ["damaged.yaml"]
    restored = api.call("GET", f"/api/v1/namespaces/{stage.name}/configmaps/settings")
    assert restored["data"] == TRICKY
