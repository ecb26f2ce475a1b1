"""A controller's state, from its Pods, its Lease and its writes, with stand-in operators."""

from tests.cluster.reports import findings, patched, root, verdict
from tests.sandbox.faults import (
    ADMISSION,
    webhook_for,
)
from tests.sandbox.operators import RBAC, Installation, nonsense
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


def state_of(kstale, installed):
    result = kstale.json("controllers", installed.type)
    return result.code, result.items[0]["state"]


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


def confine_to_its_namespace(api, installed):
    local = {key: installed.binding[key] for key in ("roleRef", "subjects")}
    installed.home.make(f"{RBAC}/v1", "RoleBinding", "local", **local)
    api.delete(installed.binding)


def test_an_operator_whose_rights_end_at_its_namespace_is_not_told_to_restart(
    kstale, api, stage, installed
):
    confine_to_its_namespace(api, installed)
    api.set_status(installed.home.custom(installed.definition, "own"), observedGeneration=1)
    seconds_pass(1)
    widget = stage.custom(installed.definition, "w")
    why = kstale.json("why", f"{installed.type}/w", "--threshold=1s")
    lag = kstale.json("lag", "--threshold=1s")
    api.delete(widget)
    assert verdict(why) == (1, "ignored", "ControllerForbidden")
    assert ("ControllerForbidden", installed.group) in findings(lag)
    assert f"only in {installed.home.name}" in why.out and "rollout restart" not in why.out


def test_an_edit_where_an_operators_rights_have_ended_is_no_stuck_watch(
    kstale, api, stage, installed
):
    widget = stage.custom(installed.definition, "w")
    api.set_status(widget, observedGeneration=1)
    confine_to_its_namespace(api, installed)
    seconds_pass(2)
    api.patch(widget, {"spec": {"size": 2}})
    seconds_pass(1)
    why = kstale.json("why", f"{installed.type}/w", "--threshold=1s")
    api.delete(widget)
    assert verdict(why) == (1, "ignored", "ControllerForbidden")
    assert f"nothing serves {stage.name} any more" in why.out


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
