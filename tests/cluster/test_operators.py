"""Real kopf and controller-runtime operators, under random names, in each of their states."""

from datetime import datetime

import pytest

from tests.cluster.reports import root
from tests.sandbox.kubelet import Kubelet
from tests.sandbox.operators import Operator
from tests.sandbox.processes import eventually
from tests.sandbox.staging import name_of, seconds_pass, uid_of

PAUSED = "cluster.x-k8s.io/paused"


@pytest.fixture(params=["kopf", "controller-runtime"])
def operator(request, plane, stage):
    with Operator(plane, request.param, stage) as running:
        yield running


def row_of(kstale, operator):
    result = kstale.json("controllers", operator.type)
    (row,) = result.items
    return result.code, row["state"], row["waiting"], (row["object"] or {}).get("uid")


def explain(kstale, operator, *flags):
    result = kstale.json("finalizers", f"{operator.type}/w", *flags)
    assert result.code == 1, result.text
    return root(result.items[0])


def patch(kstale, operator, *flags):
    return kstale.json("finalizers", f"{operator.type}/w", "--patch", "--yes", *flags).items[0]


def test_working(kstale, api, operator):
    widget = operator.widget("w")
    assert row_of(kstale, operator) == (0, "running", 0, uid_of(operator.deployment))
    api.delete(widget)
    api.wait_gone(widget)


def test_failing_is_quoted_and_keeps_its_finalizer(plane, kstale, api, stage, operator):
    widget = operator.widget("w", spec={"protected": True})
    api.delete(widget)
    eventually(lambda: "deletion protection" in str(api.get(widget)))
    cause = explain(kstale, operator)
    assert (cause["reason"], cause["object"]["uid"]) == (
        "ControllerRunning",
        uid_of(operator.deployment),
    )
    assert "deletion protection is enabled" in cause["message"] and "--patch" not in str(
        cause["fix"]
    )
    assert row_of(kstale, operator)[:3] == (0, "running", 1)
    key = api.get(widget)["metadata"]["finalizers"][0]
    assert patch(kstale, operator, "--finalizer", key)["result"] == "refused" and api.get(widget)

    with Kubelet(plane) as kubelet:
        kubelet.logs[name_of(operator.pod)] = operator.process.log
        kubelet.place(stage, operator.pod)
        assert "log" not in {quote["source"] for quote in explain(kstale, operator)["quotes"]}
        assert not kubelet.requests
        logged = [
            q["text"] for q in explain(kstale, operator, "--logs")["quotes"] if q["source"] == "log"
        ]
        table = kstale("finalizers", f"{operator.type}/w", "--logs").out
    quoted = " ".join(table.split()).partition(" log")[2]
    assert "deletion protection is enabled" in quoted and "sigs.k8s.io" not in quoted
    assert any("deletion protection" in line for line in logged) and "canary" not in str(logged)
    assert patch(kstale, operator, "--force")["result"] == "gone"


def test_paused_names_the_command_that_lifts_it(kstale, api, operator):
    widget = operator.widget("w", meta={"annotations": {PAUSED: ""}})
    api.delete(widget)
    cause = explain(kstale, operator)
    assert cause["reason"] == "Paused" and PAUSED in cause["message"]
    assert patch(kstale, operator)["result"] == "refused"
    assert kstale.paste(cause["fix"][0]).code == 0
    api.wait_gone(widget)


def test_stopped_partway_is_down_and_is_patched_once_its_finalizer_is_named(kstale, api, operator):
    def has_moved():
        now = api.get(widget)
        began, writes = now["metadata"]["deletionTimestamp"], now["metadata"]["managedFields"]
        # kopf writes no status, and only a later second tells its edit from adding the finalizer.
        is_dated = any(each["time"] > began or "subresource" in each for each in writes)
        return is_dated and "deletion protection" in str(now)

    seconds_pass(1)  # Only a younger object with a status shows that the canary is left alone.
    widget = operator.widget("w", spec={"protected": True})
    api.delete(widget)
    eventually(has_moved)
    operator.process.stop()
    operator.set_ready(operator.deployment, operator.pod, False)
    # A Lease that was taken in the very second that it went down counts until it expires.
    eventually(lambda: row_of(kstale, operator)[1] != "running")
    assert row_of(kstale, operator) == (1, "down", 1, uid_of(operator.deployment))
    eventually(lambda: "has moved since its deletion began" in patch(kstale, operator)["detail"])
    key = api.get(widget)["metadata"]["finalizers"][0]
    result = kstale("finalizers", f"{operator.type}/w", "--patch", "--yes", "--finalizer", key)
    assert result.code == 0 and "deletion protection is enabled" in result.out.partition("Gone")[0]


def test_without_rights_names_the_account_and_the_verb(kstale, api, operator):
    widget = operator.widget("w")
    api.delete(operator.binding)
    user = f"--as=system:serviceaccount:{operator.home.name}:{name_of(operator.account)}"
    eventually(lambda: kstale.paste(f"kubectl auth can-i update {operator.type} {user}").code)
    api.delete(widget)
    cause = explain(kstale, operator)
    assert cause["reason"] == "ControllerForbidden"
    assert name_of(operator.account) in cause["message"] and "patch" in cause["message"]
    assert row_of(kstale, operator) == (1, "forbidden", 1, uid_of(operator.deployment))
    assert patch(kstale, operator)["result"] == "refused"
    assert kstale.paste(cause["fix"][0]).code == 0
    assert row_of(kstale, operator)[1] == "running"


def test_uninstalled_is_absent_and_is_patched_after_a_wait(kstale, api, operator):
    widget = operator.widget("w")
    operator.process.stop()
    operator.uninstall()
    assert row_of(kstale, operator) == (0, "absent", 0, None)
    api.delete(widget)
    assert "but nothing runs as that account" in explain(kstale, operator)["message"]
    assert row_of(kstale, operator) == (1, "absent", 1, None)
    kstale.is_hurried = False
    began = datetime.fromisoformat(api.get(widget)["metadata"]["deletionTimestamp"])
    assert patch(kstale, operator)["result"] == "gone"
    (sent,) = (line["time"] for line in kstale.journal() if line["record"] == "sending")
    assert (datetime.fromisoformat(sent) - began).total_seconds() >= 15
