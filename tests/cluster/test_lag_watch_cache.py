"""The API server's own watch cache, stalled for real between the server and etcd."""

import contextlib
import json
import time

import pytest

from tests.cluster.reports import PATIENT
from tests.sandbox.informers import Controllers, constant_writes
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.relay import Relay
from tests.sandbox.running import read_until
from tests.sandbox.servers import ApiProxy, serving
from tests.sandbox.shop import empty
from tests.sandbox.staging import allow

FAST = "--threshold=2s"
# No scheduler runs here, and a Pod that waits for one is a fault of its own.
PLACED = {"nodeName": "worker"}
CONTENT_QUERY = {"resourceVersion", "resourceVersionMatch"}


@pytest.fixture(scope="module")
def plane():
    stallable = ["/pods", "/secrets", "apps/deployments"]
    with ControlPlane(leader_election=False, stallable=stallable) as running:
        yield running


@pytest.fixture(scope="module")
def controllers(plane):
    with Controllers(plane) as running:
        yield running


@pytest.fixture(scope="module")
def balancer(plane):
    """Two API servers on one etcd, behind one address. Only the first can be stalled."""
    with plane.another_api_server() as port, contextlib.closing(Relay(plane.port, port)) as relay:
        yield relay


@pytest.fixture
def kstale(kstale):
    kstale.is_hurried = False
    return kstale


@pytest.fixture(autouse=True)
def leave_no_workload(stage):
    yield
    empty(stage)


def first_hops(result):
    stale = (item for item in result.items if item["status"] == "stale")
    return [(item["name"], item["resource"]) for item in stale if not item["followsFrom"]]


def test_no_false_alarm_on_quiet_or_busy_types(kstale, api, stage):
    stage.pod("quiet", spec=PLACED)
    stage.custom(stage.definition(), "quiet")
    with constant_writes(api, stage.name):
        for _ in range(5):
            result = kstale.json("lag")
            assert {item["status"] for item in result.watch_caches.values()} == {"fresh"}
    assert {"pods", "secrets", "widgets", "nodes"} <= result.watch_caches.keys()
    # The controller-manager's own caches were not measured, so that is still no all-clear.
    assert result.code == 3 and "events" not in result.watch_caches


def test_a_stalled_pod_cache_is_blamed_and_the_blind_are_folded(plane, kstale, controllers, stage):
    source = ("--metrics-url", controllers.url, FAST)
    with plane.watch_caches["/pods"].stalled():
        stage.workload("ReplicaSet", "web", replicas=2)
        stage.pods(2)
        result, table = kstale.json("lag", *source), kstale("lag", *source).out
        doctor = kstale.json("doctor", *source)
    cache = result.watch_caches["pods"]
    assert (result.code, first_hops(result)) == (1, [("kube-apiserver", "pods")])
    assert (cache["unseenEvents"], cache["lagSeconds"] > 2) == (2, True)
    assert cache["oldestUnseen"].startswith("created pod/web-")
    (informer,) = (item for item in result.controllers if item["resource"] == "pods")
    assert (informer["status"], informer["followsFrom"]) == ("stale", "pods")
    assert table.startswith("The API server's watch cache of pods is stale\n")
    assert "the pods informer of sandbox" in table and "not arriving" not in table
    assert (doctor.code, doctor.items[0]["check"]) == (1, "lag")
    assert "API server's watch cache of pods" in doctor.items[0]["summary"]
    assert kstale("lag", *source, PATIENT).code == 0


def test_it_needs_no_metrics_and_only_the_right_to_list(plane, kstale, stage):
    user = stage.user([allow("list", "pods")], everywhere=True)
    with plane.watch_caches["/pods"].stalled():
        stage.pod("unseen", spec=PLACED)
        result, doctor = kstale.json("lag", FAST, "--as", user), kstale("doctor", FAST)
    assert (result.code, first_hops(result)) == (1, [("kube-apiserver", "pods")])
    assert doctor.code == 1 and "API server's watch cache of pods" in doctor.out


def test_a_probe_shows_up_a_stalled_cache_that_had_missed_nothing(plane, kstale, stage):
    with plane.watch_caches["/pods"].stalled():
        result = kstale.json("lag", "--probe", FAST)
    assert (result.code, first_hops(result)) == (1, [("kube-apiserver", "pods")])
    assert [i["resource"] for i in result.controllers if i["status"] == "stale"] == ["pods"]
    assert not stage.api.call("GET", f"/api/v1/namespaces/{stage.name}/pods")["items"]


def test_a_stalled_deployment_cache_is_not_the_managers_fault(plane, kstale, stage):
    with plane.watch_caches["apps/deployments"].stalled(), serving("up 1\n") as no_informers:
        stage.workload("Deployment", "web", replicas=0)
        table = kstale("lag", FAST)
        named = kstale.json("lag", FAST, "--metrics-url", no_informers.url)
    assert table.code == 1 and "watch cache of deployments.apps is stale" in table.out
    assert "the status of 1 of the deployments" in table.out and "is down, cut off" not in table.out
    assert (named.code, first_hops(named)) == (1, [("kube-apiserver", "deployments")])
    assert [item["evidence"] for item in named.controllers] == ["generation"]


@pytest.mark.parametrize("verb", ["deleted", "changed"])
def test_a_write_that_cannot_be_dated_is_waited_out(plane, kstale, controllers, api, stage, verb):
    secret = stage.make(
        "v1", "Secret", "login", stringData={"a": "hunter2"}, meta={"annotations": {"a": "hunter2"}}
    )
    eventually(lambda: controllers.has_seen("secrets", secret))
    with plane.watch_caches["/secrets"].stalled():
        if verb == "deleted":
            api.delete(secret)
        else:
            api.patch(secret, {"metadata": {"labels": {"a": "b"}}})
        result = kstale.json("lag", "--metrics-url", controllers.url, FAST)
    cache = result.watch_caches["secrets"]
    assert (cache["status"], cache["unseenEvents"], cache["lowerBound"]) == ("stale", 1, True)
    assert cache["oldestUnseen"] == f"{verb} secret/login in {stage.name}"
    assert cache["lagSeconds"] > 2 and "hunter2" not in result.text


def test_a_cache_that_catches_up_within_the_threshold_is_fresh(plane, kstale, controllers, stage):
    with plane.watch_caches["/secrets"].stalled():
        stage.make("v1", "Secret", "late")
        measuring = kstale.start("lag", "--metrics-url", controllers.url, PATIENT, "-v", "-ojson")
        read_until(
            measuring.stderr,
            lambda line: "secrets?resourceVersion=1&resourceVersionMatch=NotOlderThan 200" in line,
        )
    assert kstale.finish(measuring).code == 0


def test_for_blames_the_cache_that_keeps_a_write_from_the_informer(
    plane, kstale, controllers, stage
):
    with plane.watch_caches["/secrets"].stalled():
        stage.make("v1", "Secret", "mine")
        result = kstale.json(
            "lag", "--metrics-url", controllers.url, "--for", "secret/mine", "--timeout=1s"
        )
    assert (result.code, first_hops(result)) == (1, [("kube-apiserver", "secrets")])


def test_a_cache_that_cannot_be_read_leaves_its_informer_unknown(plane, kstale, controllers):
    def not_ready(exchange):
        cached = exchange.route.endswith("/pods") and "resourceVersionMatch" in exchange.query
        return cached and not exchange.reply(500)

    with ApiProxy(plane, not_ready) as proxy:
        result = kstale.json("lag", PATIENT, "--metrics-url", controllers.url, "-s", proxy.url)
    unknown = [item["resource"] for item in result.items if item["status"] != "fresh"]
    assert (result.code, unknown) == (3, ["pods", "pods"])


def test_a_server_before_1_31_is_asked_without_a_limit(plane, kstale, stage):
    def as_1_30(exchange):
        return exchange.route == "/version" and not exchange.reply(200, '{"minor":"30+"}')

    with plane.watch_caches["/secrets"].stalled(), ApiProxy(plane, as_1_30) as proxy:
        stage.make("v1", "Secret", "unseen")
        result = kstale.json("lag", FAST, "-s", proxy.url)
    assert first_hops(result) == [("kube-apiserver", "secrets")]
    asked = [r.query for r in proxy.requests if "resourceVersionMatch" in r.query]
    assert asked and not any("limit" in query for query in asked)


def test_one_stalled_server_of_two_is_found_and_counted(plane, kstale, balancer, api, stage):
    with constant_writes(api, stage.name):
        for _ in range(3):
            healthy = kstale.json("lag", "-s", balancer.url)
            assert {item["status"] for item in healthy.watch_caches.values()} == {"fresh"}
            assert "restarted" not in healthy.text
    with plane.watch_caches["/pods"].stalled():
        stage.pod("unseen", spec=PLACED)
        result = kstale.json("lag", FAST, "-s", balancer.url)
    cache = result.watch_caches["pods"]
    assert (result.code, cache["connectionsBehind"], cache["connections"]) == (1, 4, 8)
    assert f"1 of the 2 API servers seen, at 127.0.0.1:{plane.port}" in cache["note"]


def test_a_probe_that_is_gone_again_still_shows_up_the_other_server(kstale, plane, stage):
    """The controller-manager reads a healthy server, and so collects the probe at once."""
    frozen = stage.api.call("GET", "/api/v1/pods")

    def as_a_stalled_server(exchange):
        cached = exchange.route == "/api/v1/pods" and "resourceVersionMatch" in exchange.query
        return cached and not exchange.reply(200, json.dumps(frozen))

    with ApiProxy(plane, as_a_stalled_server) as proxy:
        result = kstale.json("lag", "--probe", FAST, "-s", proxy.url)
    assert (result.code, first_hops(result)) == (1, [("kube-apiserver", "pods")])
    assert result.watch_caches["pods"]["oldestUnseen"].startswith("created pod/kstale-probe-")


def test_a_slow_download_is_no_lag(plane, kstale, controllers, api, stage):
    secret = stage.make("v1", "Secret", "login")
    eventually(lambda: controllers.has_seen("secrets", secret))
    stall = contextlib.ExitStack()

    def slowly(exchange):
        if exchange.route != "/api/v1/secrets" or set(exchange.query) != CONTENT_QUERY:
            return False
        answer = api.call("GET", exchange.path)
        stall.close()
        time.sleep(3)  # The slow link is the fault that is staged.
        return not exchange.reply(200, json.dumps(answer))

    with stall, ApiProxy(plane, slowly) as proxy:
        stall.enter_context(plane.watch_caches["/secrets"].stalled())
        api.patch(secret, {"metadata": {"labels": {"a": "b"}}})
        result = kstale.json("lag", "--metrics-url", controllers.url, FAST, "-s", proxy.url)
    assert any(set(request.query) == CONTENT_QUERY for request in proxy.requests)
    assert result.watch_caches["secrets"]["status"] == "fresh"


def test_a_silent_probe_behind_an_unchecked_cache_names_both_suspects(plane, kstale, stage):
    def forbidden(exchange):
        return exchange.route == "/api/v1/pods" and not exchange.reply(403)

    with plane.watch_caches["/pods"].stalled(), ApiProxy(plane, forbidden) as proxy:
        result = kstale.json("lag", "--probe", FAST, "-s", proxy.url)
    (finding,) = result.report["findings"]
    assert finding["conclusion"][0].endswith(
        "so its watch is stuck, or else the API server's cache of pods, which could not be checked."
    )
    assert finding["next"][0]["text"].startswith("A restart helps only if that cache is fresh.")
