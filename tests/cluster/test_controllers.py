"""A controller's state, from its Pods, its Lease and its writes, with stand-in operators."""

import re

import pytest

from tests.cluster.reports import patched, root
from tests.sandbox.faults import (
    ADMISSION,
    webhook_for,
)
from tests.sandbox.operators import Installation, nonsense
from tests.sandbox.processes import eventually
from tests.sandbox.staging import (
    allow,
    name_of,
    seconds_pass,
    uid_of,
)


def test_ready_but_no_leader(kstale, explain, stage, installed):
    lease = installed.lease(age=3 * 3600)
    installed.stuck(stage, "w")
    cause = root(explain(installed.type, "w"))
    assert (cause["reason"], cause["object"]["uid"]) == ("ControllerLeaderless", uid_of(lease))
    assert "3h ago" in cause["message"] and "rollout restart" in cause["fix"][0]
    assert patched(kstale, installed.type, "w") == {"w": "refused"}
    assert kstale("controllers", installed.type).code == 1


def test_a_write_outweighs_a_lapsed_lease_until_a_change_goes_unanswered(
    kstale, api, stage, installed
):
    def state():
        (row,) = kstale.json("controllers", installed.type).items
        return row["state"], row["waiting"], row["evidence"][0]

    installed.lease(age=3 * 3600)
    widget, paused = (stage.custom(installed.definition, name, spec={"size": 1}) for name in "wp")
    for each in (widget, paused):
        api.set_status(each, observedGeneration=1)
    pause = {"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}}
    api.patch(paused, pause | {"spec": {"size": 2}})
    seconds_pass(6)
    running, _, evidence = state()
    assert running == "running" and "3h ago, but" in evidence and "wrote the status" in evidence

    api.patch(widget, {"spec": {"size": 2}})
    eventually(lambda: state()[:2] == ("leaderless", 1))
    why = kstale.json("why", f"{installed.type}/w")
    assert root(why.items[0])["reason"] == "ControllerLeaderless"

    api.set_status(widget, observedGeneration=2)
    assert state()[:2] == ("running", 0)


@pytest.fixture
def outlived_lease(api, stage, installed):
    """Two Widgets whose status the operator wrote after its Lease had lapsed."""
    installed.lease(age=3 * 3600)
    widgets = [
        stage.custom(installed.definition, name, spec={"size": 1}, finalizers=[installed.key])
        for name in "wv"
    ]
    for each in widgets:
        api.set_status(each, observedGeneration=1)
    seconds_pass(1)
    return widgets


def state_of(kstale, installed):
    result = kstale.json("controllers", installed.type)
    return result.code, result.items[0]["state"]


def test_one_that_stops_partway_through_its_work_is_not_called_running(
    kstale, api, installed, outlived_lease
):
    for each in outlived_lease:
        api.patch(each, {"spec": {"size": 2}})
    seconds_pass(0)
    api.set_status(outlived_lease[1], observedGeneration=2)
    seconds_pass(6)
    assert state_of(kstale, installed) == (3, "unknown")
    evidence = kstale.json("controllers", installed.type).items[0]["evidence"][0]
    assert re.search(r"yet it leaves widget\S*/w in", evidence)
    why = kstale.json("why", f"{installed.type}/w", "--threshold=1s")
    assert (why.code, root(why.items[0])["reason"]) == (1, "ControllerUnknown")


def test_a_spec_that_keeps_changing_does_not_keep_it_running(
    kstale, api, installed, outlived_lease
):
    seconds_pass(5)
    for size in (2, 3):
        api.patch(outlived_lease[0], {"spec": {"size": size}})
    # On a slow machine the last change is overdue too, and decides.
    assert state_of(kstale, installed) in ((3, "unknown"), (1, "leaderless"))


def test_a_deletion_that_goes_unanswered_ends_what_an_earlier_write_showed(
    kstale, api, installed, outlived_lease
):
    assert state_of(kstale, installed) == (0, "running")
    api.delete(outlived_lease[0])
    eventually(lambda: state_of(kstale, installed) == (1, "leaderless"))


def test_another_programs_status_write_does_not_outweigh_a_lapsed_lease(
    kstale, api, stage, installed
):
    def collect(number):
        api.patch(widget, {"status": {"count": number}}, "/status?fieldManager=collector")

    widget = stage.custom(installed.definition, "w", spec={"size": 1})
    api.set_status(widget, observedGeneration=1)
    seconds_pass(2)
    installed.lease(age=315)  # It expires now, with the allowance for clock skew.
    seconds_pass(2)
    collect(1)
    assert state_of(kstale, installed) == (1, "leaderless")
    api.patch(widget, {"spec": {"size": 2}})
    seconds_pass(1)
    collect(2)
    why = kstale.json("why", f"{installed.type}/w", "--threshold=1s")
    assert root(why.items[0])["reason"] == "ControllerLeaderless"

    # The operator's own write counts, though it is not the newest.
    api.set_status(widget, observedGeneration=2)
    seconds_pass(1)
    collect(3)
    assert state_of(kstale, installed) == (0, "running")


def test_an_object_that_it_never_touched_does_not_prove_it_dead(
    kstale, stage, installed, outlived_lease
):
    stage.custom(installed.definition, "for-another", spec={"size": 1})
    seconds_pass(6)
    assert state_of(kstale, installed) == (0, "running")
    assert "Leaderless" not in kstale.json("why", f"{installed.type}/for-another").out


def test_a_running_controller_that_leaves_a_change_unseen_is_stale(kstale, api, stage, installed):
    widget = stage.custom(installed.definition, "w", spec={"size": 1})
    api.set_status(widget, observedGeneration=1)
    api.patch(widget, {"spec": {"size": 2}})
    eventually(lambda: kstale.json("controllers", installed.type).items[0]["waiting"] == 1)
    table = kstale("controllers", installed.type)
    assert table.code == 1 and table.out.startswith("1 controller is not keeping up")
    assert "has not acted on" in table.out and "kstale why " in table.out
    assert state_of(kstale, installed) == (1, "stale")
    api.set_status(widget, observedGeneration=2)
    assert state_of(kstale, installed) == (0, "running")


def test_neither_a_sibling_nor_a_webhook_nor_a_holder_of_everything_stands_in(
    kstale, explain, api, stage, installed
):
    home = installed.home
    installed.set_ready(installed.deployment, installed.pod, False)
    for rule in (allow("*", "*", "*"), allow("*", "gadgets gadgets/status", installed.group)):
        account = home.make("v1", "ServiceAccount", nonsense())
        installed.grant([rule], account)
        installed.deploy(nonsense(), account)
    hook, _ = installed.deploy(nonsense())
    home.make(
        "v1", "Service", "hook", spec={"selector": {"app": name_of(hook)}, "ports": [{"port": 443}]}
    )
    webhook = webhook_for(home, "CREATE", {"service": {"namespace": home.name, "name": "hook"}})
    home.cluster_object(
        ADMISSION,
        "ValidatingWebhookConfiguration",
        home.name,
        webhooks=[webhook | {"failurePolicy": "Ignore"}],
    )
    installed.stuck(stage, "w")
    cause = root(explain(installed.type, "w"))
    assert (cause["reason"], cause["object"]["uid"]) == (
        "ControllerDown",
        uid_of(installed.deployment),
    )


def test_limited_rights_use_what_can_be_read_and_say_what_could_not(kstale, api, stage, installed):
    installed.stuck(stage, "w")
    result = kstale.json(
        "controllers", installed.type, "--as", stage.user([allow("list", "*", installed.group)])
    )
    assert (result.code, result.items[0]["state"], result.items[0]["waiting"]) == (3, "unknown", 1)
    assert "deployments.apps" in {gap["resource"] for gap in result.report["gaps"]}


def test_the_survey_folds_the_healthy(kstale, api, stage, installed):
    broken = Installation(api)
    broken.set_ready(broken.deployment, broken.pod, False)
    table = kstale("controllers")
    assert table.code == 1 and name_of(broken.deployment) in table.out
    assert name_of(installed.deployment) not in table.out
    rows = {row["name"]: row for row in kstale.json("controllers").items}
    assert rows[name_of(installed.deployment)]["serves"] == [installed.type]
    assert kstale.json("controllers", "deployments").items[0]["state"] == "running"
