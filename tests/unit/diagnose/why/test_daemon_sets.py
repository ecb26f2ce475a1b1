"""The rule for a DaemonSet."""

import pytest

from tests.sandbox.staging import owned_by
from tests.unit.diagnose.why.asking import READY, event, why
from tests.unit.in_memory import body, node

LABELS = {"app": "agent"}
PULLING = {"name": "a", "image": "a:9", "state": {"waiting": {"reason": "InvalidImageName"}}}


def daemon_set(present=1, ready=1, updated=1, observed=2, **spec):
    spec |= {"selector": {"matchLabels": LABELS}, "template": {"metadata": {"labels": LABELS}}}
    status = {
        "observedGeneration": observed,
        "desiredNumberScheduled": 1,
        "currentNumberScheduled": present,
        "numberReady": ready,
        "updatedNumberScheduled": updated,
    }
    return body("DaemonSet", "agent", meta={"generation": 2}, spec=spec, status=status)


def pod(**status):
    meta = {"labels": LABELS, "ownerReferences": [owned_by(daemon_set(), controller=True)]}
    status = {"phase": "Running", "conditions": [READY]} | status
    return body("Pod", "agent-a", meta=meta, spec={"nodeName": "worker"}, status=status)


FORBIDDEN = event(daemon_set(), "FailedCreate", 'violates PodSecurity "baseline:latest"')
EMPTY = daemon_set(present=0, ready=0, updated=0)


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([daemon_set(), pod()], ("settled",)),
        ([daemon_set(observed=1), pod()], ("ignored", "ControllerUnknown")),
        ([daemon_set(updated=0), pod()], ("ignored", "ControllerUnknown")),
        ([daemon_set(updated=0, updateStrategy={"type": "OnDelete"}), pod()], ("paused", "Paused")),
        (
            [daemon_set(ready=0), pod(conditions=[], containerStatuses=[PULLING])],
            ("blocked", "ImagePullFailed"),
        ),
        ([EMPTY, FORBIDDEN], ("blocked", "PodSecurityRefused")),
        ([EMPTY], ("ignored", "ControllerUnknown")),
    ],
)
def test_a_daemon_set_is_judged_by_its_pods(bodies, expected):
    assert why(*bodies, node()) == expected


@pytest.mark.parametrize(
    ("folder", "reason"), [("/etc/cni/net.d", "CreateRefused"), ("/proc", "NodeNotReady")]
)
def test_a_node_without_a_network_is_followed_to_its_broken_network_agent(folder, reason):
    agent, lacking = daemon_set(present=0, ready=0, updated=0), node(ready="False")
    agent["spec"]["template"]["spec"] = {"volumes": [{"hostPath": {"path": folder}}]}
    lacking["status"]["conditions"][0]["message"] = "NetworkReady=false"
    refused = event(agent, "FailedCreate", "refused")
    assert why(lacking, agent, refused) == ("blocked", reason)
