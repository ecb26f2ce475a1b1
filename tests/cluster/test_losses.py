"""Whatever will not come back is named, and the rest comes back in the order of need."""

import pytest

from tests.cluster.reports import all_risks, named_in, results, run_of
from tests.sandbox.faults import admission_policy
from tests.sandbox.operators import RBAC
from tests.sandbox.processes import eventually
from tests.sandbox.servers import ApiProxy
from tests.sandbox.staging import CONTAINERS, HOLD, Stage, allow, name_of, owned_by, template


def there_and_back(kstale, *words, flags=()):
    deleted = kstale.json("delete", *words, "--yes", *flags)
    assert deleted.code == 0, deleted.text
    return deleted, kstale.json("restore", run_of(deleted), "--yes", *flags)


def test_endpoints_that_a_person_made_go_with_their_service_and_come_back(kstale, api, stage):
    stage.make("v1", "Service", "db", spec={"ports": [{"port": 80}]})
    endpoints = stage.make("v1", "Endpoints", "db", meta={"labels": {"by": "hand"}})
    assert "endpoints/db" in kstale("delete", "svc/db", "--dry-run").out
    _, restored = there_and_back(kstale, "svc/db")
    assert [each["result"] for each in restored.items] == ["restored"] * 2
    assert api.get(endpoints)["metadata"]["labels"] == {"by": "hand"}


def test_a_job_a_history_and_a_status_are_named_before_and_after(plane, kstale, api, stage):
    job = {"spec": {"template": template("nightly", restartPolicy="Never")}}
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": job}
    stage.make("batch/v1", "CronJob", "nightly", spec=spec)
    plane.kubectl("-n", stage.name, "create", "job", "now", "--from=cronjob/nightly")
    web = stage.workload("Deployment", "web", replicas=0)
    eventually(lambda: api.get(web)["status"].get("observedGeneration"))
    api.patch(web, {"spec": {"template": {"metadata": {"labels": {"new": "yes"}}}}})
    eventually(lambda: api.get(web)["status"]["observedGeneration"] > 1)
    definition = stage.definition(status=True)
    api.set_status(stage.custom(definition, "w"), phase="Succeeded")
    targets = ("cronjob/nightly", "deploy/web", f"{name_of(definition)}/w")
    assert "job/now: a CronJob makes new" in kstale("delete", *targets, "--dry-run").out
    deleted, restored = there_and_back(kstale, *targets)
    lost = {("Job", "now"), ("Deployment", "web"), ("Widget", "w")}
    assert named_in(deleted, "losses") == named_in(restored, "losses") == lost
    assert (restored.code, set(results(restored).values())) == (0, {"restored"})


@pytest.mark.parametrize("reclaim", ["Retain", "Delete"])
def test_a_stateful_set_never_starts_on_an_empty_disk(kstale, api, stage, reclaim):
    volume, claim = stage.bound_volume("data-db-0", reclaim)
    request = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    spec = {
        "selector": {"matchLabels": {"app": "db"}},
        "template": template("db"),
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": request}],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
    }
    db = stage.make("apps/v1", "StatefulSet", "db", spec=spec)
    eventually(lambda: api.get(claim)["metadata"].get("ownerReferences"))
    deleted = kstale.json("delete", "sts/db", "--yes")
    named = ["sts/db"] if reclaim == "Retain" else []
    restored = kstale.json("restore", run_of(deleted), *named, "--yes")
    if reclaim == "Delete":
        assert set(results(restored).values()) == {"refused"} and not api.get(db)
        assert ("PersistentVolumeClaim", "data-db-0") in named_in(deleted, "losses")
    else:
        assert (restored.code, api.get(claim)["spec"]["volumeName"]) == (0, name_of(volume))
        eventually(lambda: api.get(claim)["metadata"].get("ownerReferences"))


def test_a_namespaces_admin_gets_a_role_back_before_its_binding(kstale, api, stage):
    stage.make(f"{RBAC}/v1", "Role", "reader", rules=[allow("get", "configmaps")])
    reference = {"apiGroup": RBAC, "kind": "Role", "name": "reader"}
    binding = stage.make(f"{RBAC}/v1", "RoleBinding", "a-reader", roleRef=reference)
    admin = stage.user([allow("get list create delete", "*", f",{RBAC}")])
    _, restored = there_and_back(
        kstale, "role/reader", "rolebinding/a-reader", flags=("--as", admin)
    )
    assert set(results(restored).values()) == {"restored"} and api.get(binding)


def test_what_the_server_filled_in_does_not_keep_an_object_from_coming_back(kstale, api, stage):
    term = {"labelSelector": {"matchLabels": {"app": "web"}}, "matchLabelKeys": ["hash"]}
    term |= {"topologyKey": "zone"}
    spec = {
        "containers": CONTAINERS,
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        "topologySpreadConstraints": [term | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
    }
    pod = stage.pod("web", spec=spec, meta={"labels": {"app": "web", "hash": "1"}})
    ports = [{"name": "a", "port": 80, "nodePort": 30001}, {"name": "b", "port": 81}]
    service = stage.make("v1", "Service", "front", spec={"type": "NodePort", "ports": ports})
    deleted = kstale.json("delete", "pod/web", "svc/front", "--yes")
    taken = [{"port": 80, "nodePort": service["spec"]["ports"][1]["nodePort"]}]
    stage.make("v1", "Service", "other", spec={"type": "NodePort", "ports": taken})
    restored = kstale.json("restore", run_of(deleted), "--yes")
    assert (restored.code, api.get(pod)["spec"]) == (0, pod["spec"]), restored.text
    assert api.get(service)["spec"]["ports"][0]["nodePort"] == 30001


def test_a_repair_shows_the_instances_and_risks_that_a_delete_does(kstale, api, stage):
    owner = stage.cluster_role(finalizers=[HOLD])
    definition = stage.definition(meta={"ownerReferences": [owned_by(owner)]})
    widget = stage.custom(definition, "w")
    _, claim = stage.bound_volume(reclaim="Delete")
    api.patch(claim, {"metadata": {"ownerReferences": [owned_by(widget)]}})
    settings = stage.config_map("settings", owners=[owned_by(widget)])
    stage.pod("user", spec={"volumes": [{"name": "a", "configMap": {"name": name_of(settings)}}]})
    target = f"clusterrole/{name_of(owner)}"
    foreseen = all_risks(kstale.json("delete", target, "--dry-run"))
    api.delete(owner)
    patch = ("finalizers", target, "--patch", "--dry-run", "--finalizer", HOLD)
    assert {reason for reason, *_ in foreseen} == {"DataLoss", "InUse", "WillHang"}
    assert {r for r in foreseen if r[0] != "WillHang"} <= all_risks(kstale.json(*patch))
    plan = kstale(*patch).out
    assert f"/w in {stage.name}" in plan and "will not bring back:\n  persistentvolumeclaim" in plan
    stage.wait_for_the_collector_to_learn(definition)
    repaired = kstale.json(*(word.replace("--dry-run", "--yes") for word in patch))
    api.wait_gone(settings)
    assert results(kstale.json("restore", run_of(repaired), "--yes"))["settings"] == "restored"


def test_a_repair_names_what_still_uses_the_stuck_object_itself(kstale, api, stage):
    volume, _ = stage.bound_volume()
    secret = stage.make("v1", "Secret", "login", finalizers=[HOLD])
    stage.pod("user", spec={"volumes": [{"name": "a", "secret": {"secretName": "login"}}]})
    api.patch(volume, {"metadata": {"finalizers": [HOLD, "kubernetes.io/pv-protection"]}})
    for target, user in ((volume, "data"), (secret, "user")):
        label = f"{target['kind']}/{name_of(target)}"
        foreseen = kstale.json("delete", label, "--dry-run").report["risks"]
        api.delete(target)
        # Someone has taken Kubernetes' own protection off by hand.
        api.patch(target, {"metadata": {"finalizers": [HOLD]}})
        plan = kstale.json("finalizers", label, "--patch", "--dry-run", "--finalizer", HOLD)
        (risk,) = (each for each in plan.report["risks"] if each["reason"] == "InUse")
        assert risk["object"]["name"] == user and risk in foreseen


def test_a_repair_warns_of_no_user_that_it_lets_go_too(kstale, api, stage):
    definition = stage.definition()
    secret = stage.make("v1", "Secret", "login", finalizers=[HOLD])
    user = stage.custom(definition, "z", finalizers=[HOLD], spec={"secretRef": {"name": "login"}})
    api.delete(secret)
    api.delete(user)
    patch = ("--patch", "--dry-run", "--finalizer", HOLD)
    alone = kstale.json("finalizers", "secret/login", *patch)
    both = kstale.json("finalizers", "secret/login", f"{name_of(definition)}/z", *patch)
    assert "InUse" in {reason for reason, *_ in all_risks(alone)}
    assert {reason for reason, *_ in all_risks(both)} == {"ExternalLeak"}


def test_other_peoples_objects_are_counted_above_what_was_named(kstale, api, stage):
    definition, other = stage.definition(), Stage(api)
    for place, name in ((stage, "a"), (stage, "b"), (other, "c")):
        place.custom(definition, name)
    lead, _ = kstale("delete", "crd", name_of(definition), "--dry-run").out.split("Will be deleted")
    assert f"{name_of(definition)}: 2 in {stage.name} and 1 in {other.name}" in lead


def test_many_refusals_are_one_line_and_a_count(kstale, stage):
    for number in range(30):
        stage.make("v1", "Secret", f"login-{number}")
        stage.config_map(f"settings-{number}")
    deleted = kstale.json("delete", "secrets", "--all", "--yes")
    plan = kstale("restore", run_of(deleted), "--dry-run").out
    assert "and 27 more" in plan and plan.count("secret/") == 3
    admission_policy(stage, "false", operation="DELETE")
    (error,) = kstale.json("delete", "cm", "--all", "--yes").report["errors"]
    assert "more was refused" in error


def test_one_backup_that_fails_stops_the_delete(plane, kstale, api, stage):
    def fail_once_the_run_has_begun(exchange):
        has_begun = any(kstale.home.glob("state/kstale/*/journal.jsonl"))
        is_whole = "PartialObjectMetadata" not in exchange.headers["Accept"]
        is_backup = has_begun and is_whole and exchange.route.endswith("/configmaps/b")
        return is_backup and not exchange.reply(500, "oops")

    owner = stage.config_map("owner")
    for name in "bc":
        stage.config_map(name, owners=[owned_by(owner)])
    with ApiProxy(plane, fail_once_the_run_has_begun) as proxy:
        result = kstale.json("delete", "cm/owner", "--yes", "-s", proxy.url)
    assert result.code == 1 and "--no-backup" in result.err and api.get(owner)
