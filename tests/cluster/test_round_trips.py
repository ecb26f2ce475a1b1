"""Requests are counted here, and never timed. `make bench` has the times."""

import threading
import time
from collections import Counter

import pytest

from kstale.model.support.parallel import WORKERS, in_parallel
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.servers import ApiProxy, Request
from tests.sandbox.staging import Stage, owned_by

_ONE_AT_A_TIME = threading.Lock()


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(manager=False) as running:
        yield running


@pytest.fixture(scope="module")
def definitions(plane):
    stage = Stage(plane.api)
    return in_parallel(lambda n: stage.definition(f"Kind{n}", "many.example.com"), range(40))


class Crowd:
    """A fault for ApiProxy: it holds each request that `counts`, and notes how many at once."""

    def __init__(self, hold, counts=lambda exchange: True):
        self._hold, self._counts = hold, counts
        self._lock, self._now = threading.Lock(), 0
        self.largest = 0

    def __call__(self, exchange):
        if self._counts(exchange):
            self._add(1)
            self._hold()
            self._add(-1)

    def _add(self, change):
        with self._lock:
            self._now += change
            self.largest = max(self.largest, self._now)


def long_way():
    time.sleep(3)


def queue_up():
    with _ONE_AT_A_TIME:
        time.sleep(0.1)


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


@pytest.mark.parametrize(
    ("hold", "refusals", "gets_more"),
    [(long_way, 0, True), (long_way, 1, False), (queue_up, 0, False)],
    ids=["distant", "distant, and has said 429", "overloaded"],
)
def test_only_a_distant_server_gets_more_at_once(
    plane, kstale, definitions, hold, refusals, gets_more
):
    crowd, statuses = Crowd(hold), [429] * refusals

    def fault(exchange):
        if exchange.route == "/apis" and statuses:
            return not exchange.reply(statuses.pop())
        return crowd(exchange)

    with ApiProxy(plane, fault) as proxy:
        assert kstale("owners", "check", "-s", proxy.url).code == 0
    assert (crowd.largest > WORKERS) == gets_more


@pytest.mark.parametrize("words", ["delete cm --all", "finalizers --older-than=0s --patch"])
def test_writes_go_side_by_side(plane, kstale, api, stage, words):
    make = stage.config_map if "delete" in words else stage.stuck
    objects = [make(f"map-{n}") for n in range(20)]
    crowd = Crowd(long_way, lambda exchange: Request(exchange).is_write)
    with ApiProxy(plane, crowd) as proxy:
        assert kstale(*words.split(), "-y", "-s", proxy.url).code == 0
    assert crowd.largest == WORKERS and not any(map(api.get, objects))


def test_a_preview_reads_the_statuses_of_its_types_side_by_side(plane, kstale, stage):
    root = stage.config_map("root")
    for _ in range(5):
        stage.custom(stage.definition(status=True), "one", owners=[owned_by(root)])
    eventually(lambda: kstale("owners", "tree", "cm/root").out.count("/one") == 5)
    crowd = Crowd(long_way, lambda exchange: exchange.route.endswith("/widgets/one"))
    with ApiProxy(plane, crowd) as proxy:
        assert kstale("delete", "cm/root", "--dry-run", "-s", proxy.url).code == 0
    assert crowd.largest == 5
