"""`lag --metrics-url` on real client-go informers."""

import contextlib
import json
import re
import signal
import time
from collections import Counter
from datetime import datetime

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.cluster.reports import PATIENT
from tests.sandbox.informers import (
    BUILT_IN_INFORMERS,
    Controllers,
    busy_controllers,
    constant_writes,
)
from tests.sandbox.processes import eventually
from tests.sandbox.running import read_until
from tests.sandbox.servers import ApiProxy, Server
from tests.sandbox.staging import allow, unique
from tests.sandbox.tools import LATEST


@pytest.fixture
def controllers(plane):
    with Controllers(plane) as running:
        yield running


@pytest.fixture
def lag(kstale, controllers):
    return lambda *flags: kstale.json("lag", "--metrics-url", controllers.url, *flags)


def row(result, resource):
    (found,) = (item for item in result.controllers if item["resource"] == resource)
    return found


def secret(stage):
    return stage.make("v1", "Secret", unique("s"), stringData={"password": "hunter2"})


@contextlib.contextmanager
def gauges_under_the_fence(controllers, stage):
    """Makes every informer need a replay.

    A gauge that has reached the fence is fresh without one. On a recent etcd, a bookmark can
    take it there at any moment, so the informers are held still first.
    """
    with controllers.relay.stalled():
        stage.config_map("moves-the-fence")
        yield


def test_no_informer_is_stale_in_twenty_runs_under_constant_writes(lag, api, stage):
    with constant_writes(api, stage.name):
        for _ in range(20):
            result = lag()
            assert [item["status"] for item in result.controllers] == ["fresh"] * BUILT_IN_INFORMERS
            assert (result.code, len(result.watch_caches)) == (0, BUILT_IN_INFORMERS)


def test_creates_updates_and_deletes_are_counted_exactly(lag, controllers, api, stage):
    with controllers.relay.stalled():
        secrets = [secret(stage) for _ in range(7)]
        for body in secrets[:3]:
            api.patch(body, {"metadata": {"labels": {"a": "b"}}})
        for body in secrets[:2]:
            api.delete(body)
        result = lag("--threshold", "3s")
        # By now the writes are far older than this threshold, so their age cannot come from it.
        started = time.time()
        age = row(lag("--threshold", "500ms"), "secrets")["lagSeconds"]
        finished = time.time()
    found = row(result, "secrets")
    assert (result.code, found["status"], found["unseenEvents"]) == (1, "stale", 12)
    created = datetime.fromisoformat(secrets[0]["metadata"]["creationTimestamp"]).timestamp()
    # It is dated at some moment of the run. The write's time and the server's are whole seconds.
    assert started - created - 1.5 <= age <= finished - created
    assert found["lagSeconds"] > 3 and not found["lowerBound"]
    assert (
        found["oldestUnseen"] == f"created secret/{secrets[0]['metadata']['name']} in {stage.name}"
    )
    assert row(result, "roles")["status"] == "fresh"
    (skip,) = result.report["skips"]
    assert (skip["controller"], skip["resource"]) == ("heartbeat", "configmaps")
    assert skip["total"] >= skip["increase"] > 0
    assert "hunter2" not in result.text
    assert lag(PATIENT).code == 0


def test_a_write_that_cannot_be_dated_gives_a_lower_bound(lag, controllers, api, stage):
    body = secret(stage)
    eventually(lambda: controllers.has_seen("secrets", body))
    with controllers.relay.stalled():
        api.delete(body)
        found = row(lag("--threshold", "2s"), "secrets")
    assert (found["status"], found["unseenEvents"], found["lowerBound"]) == ("stale", 1, True)
    assert found["lagSeconds"] >= 2


def test_writes_made_during_the_measurement_are_not_counted(plane, lag, controllers, stage):
    def write_after_the_fence(exchange):
        if exchange.route == "/api/v1/secrets" and "watch" in exchange.query:
            secret(stage)

    with controllers.relay.stalled(), ApiProxy(plane, write_after_the_fence) as proxy:
        secret(stage)
        assert row(lag("-s", proxy.url, "--threshold", "1s"), "secrets")["unseenEvents"] == 1
    # Only an old etcd leaves a healthy cache's position behind, and makes kstale compare lists.
    lists = [r for r in proxy.requests if "watch" not in r.query and r.route.count("/") > 2]
    assert not LATEST or {request.query.get("limit") for request in lists} == {"1"}
    assert not proxy.writes


def test_the_table_tells_a_dead_watch_from_a_slow_consumer(kstale, controllers, stage):
    words = ("lag", "--metrics-url", controllers.url, "--threshold", "1s")
    with controllers.relay.stalled():
        secret(stage)
        dead = kstale(*words).out
    assert re.search(r"^secrets +stale +\S+ +1 +\d+ +\d+$", dead, re.MULTILINE)
    assert "events are not arriving" in dead and "heartbeat controller skipped" in dead
    assert "--filtered sandbox/" in dead and "It started only" in dead
    assert "roles" not in dead
    with controllers.braked("consumer"):
        for _ in range(5):
            secret(stage)
        slow = kstale(*words).out
    assert "The queue of secrets is filling" in slow and "not arriving" not in slow


def test_a_backed_up_workqueue_is_shown_but_is_no_stale_cache(kstale, controllers, stage):
    with controllers.braked("worker"):
        for number in range(110):
            stage.make("v1", "ServiceAccount", f"account-{number}")
        result = kstale.json("lag", PATIENT, "--metrics-url", controllers.url)
    (row,) = (item for item in result.items if item["status"] != "fresh")
    assert (result.code, result.report["findings"]) == (3, [])
    assert (row["name"], row["evidence"]) == ("serviceaccount", "workqueue")
    assert row["queuedItems"] >= 100


def test_a_filtered_custom_resource_informer_is_allowed_to_trail(plane, kstale, stage):
    definition = stage.definition()
    flags = (f"-custom=widgets.v1.{definition['spec']['group']}", "-custom-selector=mine=yes")
    with Controllers(plane, *flags) as controllers:
        eventually(
            lambda: all(controllers.values("informer_store_resource_version", "widgets") or [0])
        )
        with controllers.relay.stalled():  # Or a bookmark could arrive first.
            stage.custom(definition, "other")
            words = ("lag", "--metrics-url", controllers.url, "--threshold", "1s")
            assert row(kstale.json(*words), "widgets")["status"] == "stale"
            one = kstale.json(*words, "--filtered", "sandbox/widgets")
            assert (row(one, "widgets")["status"], one.code) == ("behind", 1)
            assert kstale.json(*words, "--filtered", "sandbox").code == 0


def test_an_informer_that_has_not_listed_yet_is_syncing(plane, kstale):
    def exported(controllers):
        return len(controllers.values("informer_store_resource_version")) == BUILT_IN_INFORMERS

    with Controllers(plane, stalled=True, ready=exported) as controllers:
        result = kstale.json("lag", "--metrics-url", controllers.url)
    assert (result.code, {item["status"] for item in result.controllers}) == (3, {"syncing"})


def test_gates_that_are_off_are_named_and_raise_no_false_alarm(plane, kstale, api, stage):
    for _ in range(10):
        secret(stage)
    with Controllers(
        plane,
        "-consistent=false",
        env={"KUBE_FEATURE_AtomicFIFO": "false"},
        ready=lambda c: any(c.values("informer_store_resource_version", "secrets")),
    ) as controllers:
        words = ("lag", "--metrics-url", controllers.url, "--threshold", "2s")
        healthy = kstale.json(*words, PATIENT)
        with controllers.relay.stalled(), constant_writes(api, stage.name):
            secret(stage)  # The writer's first may come after the fence.
            assert row(kstale.json(*words), "secrets")["status"] == "stale"
    assert not {"stale", "syncing"} & {item["status"] for item in healthy.controllers}
    assert "AtomicFIFO is off" in healthy.out
    assert "StaleControllerConsistencyHeartbeat is off" in healthy.out


def test_a_standby_is_not_taken_for_health(plane, kstale):
    lease = f"-lease={unique('lease')}"
    elected = lambda c: c.values("leader_election_master_status")  # noqa: E731
    with Controllers(plane, lease) as leader, Controllers(plane, lease, ready=elected) as standby:
        alone = kstale("lag", "--metrics-url", standby.url)
        both = kstale("lag", PATIENT, "--metrics-url", standby.url, "--metrics-url", leader.url)
    assert (alone.code, both.code) == (3, 0)
    assert "standby" in alone.out and "sandbox (leader)" in both.out


def test_resources_that_may_not_be_watched_are_unknown(lag, controllers, stage):
    user = stage.user([allow("list watch", "secrets"), allow("list", "pods")], everywhere=True)
    with gauges_under_the_fence(controllers, stage):
        result = lag("--as", user)
    statuses = [row(result, name)["status"] for name in ("secrets", "pods", "nodes")]
    assert (result.code, statuses) == (3, ["fresh", "unknown", "unknown"])
    assert row(result, "pods")["unseenEvents"] is None


def test_metrics_from_another_cluster_are_unknown(kstale, controllers):
    def ahead(exchange):
        gauge = r'(store_resource_version\{.*"pods".*\}) \S+'
        exchange.reply(200, re.sub(gauge, r"\1 1.234567e+09", controllers.scrape()))

    with Server(ahead) as server:
        result = kstale.json("lag", "--metrics-url", server.url)
    assert (result.code, {item["status"] for item in result.controllers}) == (3, {"unknown"})
    assert "another cluster" in row(result, "secrets")["note"]


def test_a_replay_that_is_cut_short_is_never_fresh(plane, lag, controllers, stage):
    def end_at_once(exchange):
        return "watch" in exchange.query and not exchange.reply(200)

    with gauges_under_the_fence(controllers, stage), ApiProxy(plane, end_at_once) as proxy:
        result = lag("-s", proxy.url)
    assert (result.code, row(result, "pods")["status"]) == (3, "unknown")


def test_every_format_carries_the_same_verdicts(kstale, controllers):
    words = ("lag", PATIENT, "--metrics-url", controllers.url)
    rows = 2 * BUILT_IN_INFORMERS  # Each informer, and the watch cache before it.
    document = yaml.safe_load(kstale(*words, "-oyaml").out)
    assert (document["kind"], document["context"], document["gaps"]) == ("LagReport", "sandbox", [])
    assert len(document["items"]) == rows
    assert kstale(*words, "-o=wide", "--all").out.count("   fresh   ") == rows
    families = {
        f.name: f for f in text_string_to_metric_families(kstale(*words, "-o", "prometheus").out)
    }
    held = [s.labels["status"] for s in families["kstale_cache_status"].samples if s.value]
    assert held == ["fresh"] * rows


def test_for_waits_until_the_cache_has_seen_the_object(kstale, controllers, stage):
    words = ("lag", "--metrics-url", controllers.url, "--for")
    with controllers.relay.stalled():
        stage.make("v1", "Secret", "mine")
        late = kstale.json(*words, "secret", "mine", "--timeout", "1s")
        waiting = kstale.start(*words, "secret/mine", "-v")
        read_until(waiting.stderr, lambda line: "/metrics 200" in line)
    assert (late.code, [item["status"] for item in late.controllers]) == (1, ["stale"])
    assert kstale.finish(waiting).code == 0
    uncached = kstale(*words, "clusterrole/admin")
    assert uncached.code == 3 and "no source has a gauge for this type" in uncached.out


def test_watch_prints_a_record_a_round_and_outlives_the_controller(kstale, controllers, api, stage):
    body = secret(stage)
    watcher = kstale.start(
        "lag", "--metrics-url", controllers.url, "-w", "-ojson", "--threshold=1s"
    )

    def until(wanted):
        return read_until(watcher.stdout, lambda line: wanted(json.loads(line)))

    def secrets(report, field):
        rows = (i for i in report["items"] if (i["resource"], i["name"]) == ("secrets", "sandbox"))
        return next((row[field] for row in rows), None)

    try:
        until(lambda report: secrets(report, "status") == "fresh")
        with controllers.relay.stalled():
            api.delete(body)
            # Undated, so only the memory of earlier rounds can take the lag this far.
            until(lambda report: (secrets(report, "lagSeconds") or 0) > 5)
        controllers.stop()
        until(lambda report: report["gaps"] and secrets(report, "status") is None)
        controllers.start()
        until(lambda report: secrets(report, "status") == "fresh")
    finally:
        watcher.send_signal(signal.SIGINT)
    assert kstale.finish(watcher).code == 130


def test_watch_without_headers_prints_rows_and_one_line_a_round(kstale, controllers, stage):
    words = ("lag", "--metrics-url", controllers.url, "-w", "--no-headers", "--threshold=1s")
    with controllers.relay.stalled():
        secret(stage)
        watcher = kstale.start(*words)
        try:
            rounds = [read_until(watcher.stderr, bool) for _ in range(2)]
        finally:
            watcher.send_signal(signal.SIGINT)
        result = kstale.finish(watcher)
    assert all(re.match(r"\S+Z problem \d+ of \d+ caches (is|are) stale", line) for line in rounds)
    assert len(re.findall(r"secrets +stale ", result.out)) >= 2
    assert "RESOURCE" not in result.out and "not arriving" not in result.text


@pytest.mark.parametrize(("rises", "status"), [(1, "fresh"), (1000, "unknown")])
def test_skips_that_keep_rising_beside_a_fresh_cache_are_not_health(
    kstale, controllers, rises, status
):
    def with_skips(exchange):
        skipped = min(len(server.requests) - 1, rises)
        counter = f'job_controller_stale_sync_skips_total{{group="",resource="pods"}} {skipped}\n'
        exchange.reply(200, controllers.scrape() + counter)

    with Server(with_skips) as server:
        result = kstale.json("lag", "--metrics-url", server.url, "--threshold=2s")
        server.requests.clear()
        table = kstale("lag", "--metrics-url", server.url, "--threshold=2s").out
    assert (row(result, "pods")["status"], result.code) == (status, 3 if rises > 1 else 0)
    assert "The job controller skipped" in table and ("no fault" in table) == (rises == 1)


def test_skips_of_a_busy_controller_whose_cache_keeps_moving_are_no_fault(plane, kstale):
    with busy_controllers(plane) as busy:
        result = kstale.json("lag", "--metrics-url", busy.url)
    (skip,) = result.report["skips"]
    assert skip["increase"] > 0
    assert (row(result, "configmaps")["status"], result.code) == ("fresh", 0)


def test_informers_at_one_version_share_a_replay(plane, kstale, controllers, stage):
    with gauges_under_the_fence(controllers, stage), ApiProxy(plane) as proxy:
        urls = [f"--metrics-url={controllers.url}?copy={number}" for number in range(3)]
        secret(stage)
        result = kstale.json("lag", *urls, "--threshold=1s", "-s", proxy.url)
    assert [i["unseenEvents"] for i in result.controllers if i["resource"] == "secrets"] == [1] * 3
    watches = Counter(r.route for r in proxy.requests if "watch" in r.query)
    assert watches["/api/v1/secrets"] == 1
