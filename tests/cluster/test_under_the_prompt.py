"""Plans that are decided again, since the cluster changes while the user reads them."""

from tests.cluster.reports import PATCH, results
from tests.sandbox.processes import eventually
from tests.sandbox.staging import HOLD, owned_by, uid_of, unique


def test_a_controller_that_comes_back_under_the_prompt_keeps_its_finalizer(kstale, api, stage):
    operator = f"{unique('acme')}-operator"
    held, other = stage.config_map("held", data={"a": "b"}), stage.stuck("other")
    api.patch(held, {"metadata": {"finalizers": [HOLD]}}, f"?fieldManager={operator}")
    api.delete(held)
    stage.workload("Deployment", operator)
    (pod,) = stage.pods(1)

    def become_ready(_said):
        api.set_status(pod, phase="Running", conditions=[{"type": "Ready", "status": "True"}])
        path = f"/apis/apps/v1/namespaces/{stage.name}/deployments/{operator}"
        eventually(lambda: api.call("GET", path)["status"].get("readyReplicas"))

    result = kstale.at_the_prompt(become_ready, *PATCH, "-ojson")
    assert (result.code, results(result)) == (1, {"held": "refused", "other": "gone"})
    assert "is running" in result.items[0]["detail"]
    assert api.get(held) and not api.get(other)


def test_a_delete_that_has_grown_under_the_prompt_is_not_sent(kstale, api, stage):
    owner = stage.config_map("owner")
    result = kstale.at_the_prompt(
        lambda _: stage.config_map("late", owners=[owned_by(owner)]), "delete", "cm/owner"
    )
    assert result.code == 1 and "configmap/late" in result.out and api.get(owner)


def test_a_replaced_pod_does_not_stop_a_confirmed_delete(kstale, api, stage):
    stage.workload("Deployment", "web")
    (pod,) = stage.pods(1)

    def replace_it(_said):
        api.delete(pod)
        eventually(lambda: uid_of(stage.pods(1)[0]) != uid_of(pod))

    assert kstale.at_the_prompt(replace_it, "delete", "deploy/web").code == 0


def test_a_volume_that_turns_to_delete_under_the_prompt_stops_it(kstale, api, stage):
    volume, claim = stage.bound_volume(reclaim="Retain")
    change = {"spec": {"persistentVolumeReclaimPolicy": "Delete"}}
    result = kstale.at_the_prompt(lambda _: api.patch(volume, change), "delete", "pvc/data")
    assert result.code == 1 and "erased" in result.out and not api.is_deleting(claim)


def test_orphan_that_is_overtaken_under_the_prompt_says_so(kstale, api, stage):
    owner = stage.config_map("owner")
    stage.config_map("child", owners=[owned_by(owner)])
    words = ("delete", "cm/owner", "--cascade=orphan")
    result = kstale.at_the_prompt(lambda _: api.delete(owner), *words)
    assert result.code == 1 and "another delete came first" in result.out
