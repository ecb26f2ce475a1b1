"""Requests are counted here, and never timed. `make bench` has the times."""

import threading
import time
from collections import Counter

import pytest

from kstale.support.parallel import WORKERS, in_parallel
from tests.sandbox.distance import Distance
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.servers import ApiProxy
from tests.sandbox.staging import Stage, owned_by


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(manager=False) as running:
        yield running


@pytest.fixture(scope="module")
def definitions(plane):
    stage = Stage(plane.api)
    return in_parallel(lambda n: stage.definition(f"Kind{n}", "many.example.com"), range(40))


class Crowd:
    """A fault for ApiProxy: it slows the requests that it is asked about, and counts them."""

    def __init__(self, counts):
        self._counts, self._lock, self._now = counts, threading.Lock(), 0
        self.largest = 0

    def __call__(self, exchange):
        if self._counts(exchange):
            self._add(1)
            time.sleep(1)
            self._add(-1)

    def _add(self, change):
        with self._lock:
            self._now += change
            self.largest = max(self.largest, self._now)


def test_a_tree_asks_for_each_type_once(plane, kstale, api, stage, definitions):
    root = stage.config_map("root")
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    for definition in definitions[:5]:
        stage.custom(definition, "one", owners=[owned_by(root)], status=ready)
    eventually(lambda: "kind39s" in plane.kubectl("api-resources"))
    for words in ((), ("cm/root",)):
        with ApiProxy(plane) as proxy:
            (tree,) = kstale.json("owners", "tree", *words, "-s", proxy.url).items
        assert [child["status"] for child in tree["children"]] == ["Ready"] * 5
        asked = Counter(r.route.split("/")[6] for r in proxy.requests if "/many." in r.route)
        assert len(asked) == 40 and set(asked.values()) == {1}
        secrets = next(r for r in proxy.requests if r.route.endswith("/secrets"))
        assert "PartialObjectMetadata" in secrets.headers["Accept"]


def test_a_body_that_cannot_be_read_costs_only_its_status(plane, kstale, stage, definitions):
    stage.custom(definitions[0], "one", owners=[owned_by(stage.config_map("root"))])

    def spoil(exchange):
        whole = "Partial" not in exchange.headers["Accept"]
        return "/kind0s" in exchange.route and whole and not exchange.reply(200, "{")

    with ApiProxy(plane, spoil) as proxy:
        result = kstale.json("owners", "tree", "cm/root", "-s", proxy.url)
    assert [child["status"] for child in result.items[0]["children"]] == ["Unknown"]
    assert result.report["gaps"]


@pytest.mark.parametrize("throttles", [False, True])
def test_a_distant_server_gets_more_at_once_until_it_says_429(
    plane, kstale, definitions, throttles
):
    crowd, refusals = Crowd(lambda exchange: "limit" in exchange.query), [429] * throttles

    def fault(exchange):
        if exchange.route == "/apis" and refusals:
            return not exchange.reply(refusals.pop())
        return crowd(exchange)

    with ApiProxy(plane, fault) as proxy, Distance(proxy.port, 0.08) as far:
        assert kstale("owners", "check", "-s", far.url).code == 0
    assert (crowd.largest > WORKERS) != throttles


@pytest.mark.parametrize("words", ["delete cm --all", "finalizers --older-than=0s --patch"])
def test_writes_to_a_distant_server_go_side_by_side(plane, kstale, api, stage, words):
    make = stage.config_map if "delete" in words else stage.stuck
    objects = [make(f"map-{n}") for n in range(40)]
    crowd = Crowd(lambda e: e.command != "GET" and b"dryRun" not in e.body + e.path.encode())
    with ApiProxy(plane, crowd) as proxy, Distance(proxy.port, 0.08) as far:
        assert kstale(*words.split(), "-y", "-s", far.url).code == 0
    assert crowd.largest > WORKERS and not any(map(api.get, objects))
