"""A 404 from a gateway before the API server does not mean that an object is gone."""

import pytest

from tests.cluster.reports import PATCH, results
from tests.sandbox.processes import eventually
from tests.sandbox.servers import ApiProxy
from tests.sandbox.staging import HOLD, name_of

GATEWAY_404S = {
    "plain": "404 page not found",
    "status without a name": '{"kind":"Status","reason":"NotFound","code":404,"details":{}}',
    "status about the namespace": '{"kind":"Status","reason":"NotFound","code":404,'
    '"details":{"name":"held-0","kind":"namespaces"}}',
}


def after_the_first_write(proxy, exchange):
    return exchange.command == "GET" and bool(proxy.writes) and "/configmaps" in exchange.route


@pytest.mark.parametrize("objects", [1, 12], ids=["by get", "by list"])
@pytest.mark.parametrize("body", GATEWAY_404S.values(), ids=GATEWAY_404S)
def test_a_gateways_404_is_not_gone(plane, kstale, stage, body, objects):
    names = [
        name_of(stage.config_map(f"held-{n}", finalizers=[HOLD, "example.com/b"]))
        for n in range(objects)
    ]

    def run(*words):
        def lost(exchange):
            return after_the_first_write(proxy, exchange) and not exchange.reply(404, body)

        with ApiProxy(plane, lost) as proxy:
            return kstale.json(*words, "--yes", "--timeout=1s", "-s", proxy.url)

    deleted = run("delete", "cm", *names)
    assert deleted.code != 0 and deleted.report["result"] != "deleted"
    for name in names:
        stage.api.call("DELETE", f"/api/v1/namespaces/{stage.name}/configmaps/{name}")
    repaired = run(*PATCH, "--finalizer", HOLD)
    assert repaired.code != 0 and "gone" not in results(repaired).values()


def test_one_404_from_a_gateway_is_ridden_out(plane, kstale, api, stage):
    held, failed = stage.stuck("held"), set()

    def once_for_each_path(exchange):
        first = exchange.command == "GET" and "/configmaps" in exchange.route
        first = first and exchange.path not in failed
        failed.add(exchange.path)
        return first and not exchange.reply(404, "404 page not found")

    with ApiProxy(plane, once_for_each_path) as proxy:
        result = kstale.json(*PATCH, "--yes", "-s", proxy.url)
    assert (result.code, results(result), api.get(held)) == (0, {"held": "gone"}, None)


def test_a_404_for_a_custom_type_means_gone_only_if_its_definition_is(plane, kstale, api, stage):
    definition = stage.definition()
    for number in range(12):
        stage.custom(definition, f"w-{number}", finalizers=[HOLD])

    def lost(exchange):
        return (
            proxy.writes
            and "/widgets" in exchange.route
            and "definitions" not in exchange.route
            and not exchange.reply(404)
        )

    names = [f"w-{number}" for number in range(12)]
    with ApiProxy(plane, lambda e: e.command == "GET" and lost(e)) as proxy:
        result = kstale(
            "delete", name_of(definition), *names, "-y", "--timeout=1s", "-s", proxy.url
        )
    assert result.code != 0 and "Deleted widget" not in result.out
    api.delete(definition)
    eventually(lambda: len(kstale.json("finalizers", "--older-than=0s").items) == 12)
    assert kstale("finalizers", "crd", name_of(definition), "--patch", "--yes").code == 0


def test_a_gateways_404_for_a_dry_run_is_no_refusal(plane, kstale, stage):
    stage.config_map("a")
    with ApiProxy(plane, lambda e: e.command == "DELETE" and not e.reply(404)) as proxy:
        result = kstale.json("delete", "cm/a", "--yes", "-s", proxy.url)
    assert (result.code, result.report["result"]) == (3, "failed")
