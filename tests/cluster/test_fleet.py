"""`doctor` over several contexts."""

import json

import pytest

from tests.sandbox.fleet import fleet_kubeconfig
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import free_port
from tests.sandbox.relay import Relay
from tests.sandbox.running import Kstale
from tests.sandbox.staging import Stage

QUICK = ("doctor", "--skip=lag", "--older-than=0s")


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as running:
        Stage(running.api, "broken").stuck("held")
        yield running


@pytest.fixture
def fleet(plane, tmp_path):
    slow = Relay(plane.port)
    contexts = {
        "a-healthy": {},
        "down": {"server": f"https://127.0.0.1:{free_port()}"},
        "slow": {"server": slow.url},
        "z-broken": {"namespace": "broken"},
    }
    with slow.stalled():
        yield Kstale(tmp_path, fleet_kubeconfig(plane, contexts))
    slow.close()


def test_each_context_has_a_line_and_the_worst_comes_first(fleet):
    result = fleet.json(*QUICK, "--all-contexts", "--request-timeout=5s")
    assert result.code == 1
    assert [(each["context"], each["status"]) for each in result.report["contexts"]] == [
        ("z-broken", "problem"),
        ("down", "unknown"),
        ("slow", "unknown"),
        ("a-healthy", "ok"),
    ]
    assert {item["context"] for item in result.items} == {"a-healthy", "down", "slow", "z-broken"}
    table = fleet(*QUICK, "--contexts", "a-healthy,down")
    assert table.code == 3 and table.out.index("down") < table.out.index("a-healthy")
    assert fleet(*QUICK, "--contexts", "a-healthy").code == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("doctor --contexts a-healthy,typo", "no context 'typo'"),
        ("doctor --all-contexts --probe", "one context at a time"),
        ("doctor --all-contexts --token t", "is for one cluster"),
        ("delete cm/x --all-contexts", "--all-contexts"),
    ],
)
def test_what_cannot_be_meant_is_refused(fleet, words, message):
    result = fleet(*words.split())
    assert result.code == 2 and message in result.err


def test_plugins_that_may_prompt_run_one_at_a_time(plane, tmp_path):
    version = "client.authentication.k8s.io/v1"
    status = {"token": plane.tokens["admin"]}
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    log = tmp_path / "log"
    # It takes a while, as a login does, so that two at once would overlap.
    script = f"echo in >> {log}; sleep 0.5; echo out >> {log}; echo '{answer}'"
    plugin = {"apiVersion": version, "command": "sh", "interactiveMode": "IfAvailable"}
    contexts = {n: {"user": {"exec": plugin | {"args": ["-c", script, n]}}} for n in "abc"}
    kstale = Kstale(tmp_path, fleet_kubeconfig(plane, contexts))
    assert kstale.answering("", *QUICK, "--all-contexts").code == 0
    assert log.read_text().split() == ["in", "out"] * 3
