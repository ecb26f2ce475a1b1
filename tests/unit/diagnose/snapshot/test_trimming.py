"""A runtime's error can quote a container's command, and so a password."""

import json

import pytest

from kstale.diagnose.snapshot.trimming import trimmed
from kstale.model.resources import EVENTS, PODS
from tests.unit.in_memory import WIDGETS, body, view_of

QUOTING = 'Error: failed to create containerd task: exec: "mysql -phunter2": not found'


def kept_of(resource, made):
    return json.dumps(trimmed(view_of(), resource, json.dumps(made).encode()))


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ("waiting", "CreateContainerError"),
        ("waiting", "RunContainerError"),
        ("terminated", "StartError"),
    ],
)
def test_it_is_withheld_from_a_containers_state(state, reason):
    container = {"name": "db", "state": {state: {"reason": reason, "message": QUOTING}}}
    kept = kept_of(PODS, body("Pod", "db", status={"containerStatuses": [container]}))
    assert reason in kept and "hunter2" not in kept


@pytest.mark.parametrize(
    ("message", "is_kept"),
    [
        (QUOTING, False),
        ("Failed to pull image db:9: not found", True),
        ("Error: ErrImagePull", True),
    ],
)
def test_it_is_withheld_from_an_event_but_a_failed_pull_is_not(message, is_kept):
    event = body("Event", "e", involvedObject={"kind": "Pod"}, reason="Failed", message=message)
    assert (json.loads(kept_of(EVENTS, event))["message"] == message) == is_kept


def test_a_custom_status_keeps_what_decides_its_health_and_nothing_else():
    status = {"sync": {"errMsg": "disk full", "token": "hunter2"}, "members": [{"state": "Failed"}]}
    kept = json.loads(kept_of(WIDGETS, body("Widget", "w", status=status)))["status"]
    assert kept == {"sync": {"errMsg": "disk full"}, "members": [{"state": "Failed"}]}
    silent = json.loads(kept_of(WIDGETS, body("Widget", "w", status={"url": "hunter2"})))
    assert silent["status"] == {"withheld": True}


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("ValidatingAdmissionPolicy 'p' with binding 'b' denied request: X=hunter2", "binding 'b'"),
        ('admission webhook "a.b" denied the request:\n\nrule: hunter2', '"a.b" denied'),
        ('Pod "a" is invalid: spec.env[0].name: Invalid value: "hunter2": bad', "spec.env[0].name"),
        ('Pod "a" is invalid: spec: Forbidden: it may not change\n+ hunter2', "may not change"),
        ("policy 'p' denied request: no params found, hunter2", "no params found"),
    ],
)
def test_a_refusal_keeps_who_refused_and_no_value_wherever_it_is_quoted(message, kept):
    conditions = {"conditions": [{"type": "Ready", "status": "False", "message": message}]}
    for resource, made in [
        (EVENTS, body("Event", "e", reason="FailedCreate", message=message)),
        (PODS, body("Pod", "p", status=conditions)),
        (WIDGETS, body("Widget", "w", status={"sync": {"errMsg": message}} | conditions)),
    ]:
        text = kept_of(resource, made)
        assert json.dumps(kept)[1:-1] in text and "hunter2" not in text


def test_a_policy_engines_finding_is_withheld():
    event = body("Event", "e", reason="PolicyViolation", message="policy a/b fail: hunter2")
    assert "hunter2" not in kept_of(EVENTS, event)
