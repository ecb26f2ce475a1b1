"""`finalizers --patch` against other writers, lost replies, signals and a bad backup folder."""

import json
import signal
import stat
import threading
from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.sandbox.api import path_of
from tests.sandbox.processes import eventually
from tests.sandbox.servers import ApiProxy, Request
from tests.sandbox.staging import HOLD, uid_of

PATCH = ("finalizers", "--older-than=0s", "--patch")


def is_real_patch(exchange):
    return exchange.command == "PATCH" and "dryRun" not in exchange.query


def remove_first_key(api, body, key):
    path = "/metadata/finalizers/0"
    patch = [{"op": "test", "path": path, "value": key}, {"op": "remove", "path": path}]
    api.call("PATCH", path_of(body), patch, "application/json-patch+json")


def test_nothing_is_written_without_consent(plane, kstale, api, stage):
    held = stage.stuck("held")
    with ApiProxy(plane) as proxy:
        words = (*PATCH, "-s", proxy.url)
        assert kstale(*words).code == 2
        assert kstale(*words, "--force", "--yes").code == 2
        assert kstale.answering("n", *words).code == 1
        dry = kstale.json(*words, "--dry-run")
    assert dry.items[0]["result"] == "planned" and "Plan for context sandbox" in dry.err, dry.err
    assert api.get(held) and not proxy.writes and not (kstale.home / "state").exists()


def test_backups_are_private_plain_yaml_without_secret_data(kstale, stage):
    stage.stuck("settings", data={"a": "b"})
    stage.stuck(
        "login", kind="Secret", stringData={"a": "hunter2"}, meta={"annotations": {"a": "hunter2"}}
    )
    result = kstale.json(*PATCH, "--yes")
    settings, login = (Path(item["backup"]) for item in result.items)
    assert yaml.safe_load(settings.read_text())["data"] == {"a": "b"}
    secret = yaml.safe_load(login.read_text())
    assert (list(secret), secret["kind"]) == (["apiVersion", "kind", "metadata"], "Secret")
    assert secret["metadata"]["finalizers"] == [HOLD] and "hunter2" not in login.read_text()
    assert [stat.S_IMODE(p.stat().st_mode) for p in (login, login.parent)] == [0o600, 0o700]
    assert (
        login.is_relative_to(kstale.home / "state" / "kstale") and "without its data" in result.err
    )


@pytest.mark.parametrize("fault", ["unwritable", "full"])
def test_no_backup_means_no_write(kstale, api, stage, fault):
    held = stage.stuck("held", data={"a": "b" * 9000})
    if fault == "unwritable":
        (kstale.home / "state").write_text("a file where the folder should be")
    limit = "ulimit -f 1; " if fault == "full" else ""
    result = kstale.in_shell(f'{limit}exec "$@"', *PATCH, "--yes")
    assert result.code == 1 and "cannot save a backup" in result.out
    assert api.get(held)
    assert {path.name for path in kstale.home.glob("state/kstale/*/*")} <= {"journal.jsonl"}


def test_a_list_that_shifts_under_the_patch_loses_only_the_intended_key(plane, kstale, api, stage):
    held = stage.stuck("held", finalizers=["example.com/a", HOLD, "example.com/c"])

    def shift(exchange):
        if is_real_patch(exchange) and len(proxy.writes) == 1:
            remove_first_key(api, held, "example.com/a")

    with ApiProxy(plane, shift) as proxy:
        result = kstale.json(*PATCH, "--yes", "--finalizer", HOLD, "-s", proxy.url)
    assert (result.code, result.items[0]["result"], len(proxy.writes)) == (1, "patched", 2)
    assert api.get(held)["metadata"]["finalizers"] == ["example.com/c"]


def test_a_racing_writer_never_loses_its_finalizer(plane, kstale, api, stage):
    theirs = [f"example.com/{number}" for number in range(5)]
    objects = {
        f"held-{n}": stage.stuck(f"held-{n}", finalizers=[*theirs, HOLD, "example.com/keep"])
        for n in range(15)
    }
    statuses = []

    def get_in_first(exchange):
        if not is_real_patch(exchange):
            return False
        body = objects[exchange.route.rpartition("/")[2]]
        first = api.get(body)["metadata"]["finalizers"][0]
        if first in theirs:
            remove_first_key(api, body, first)
        status, answer = proxy.fetch(exchange)
        statuses.append(status)
        return not exchange.reply(status, answer)

    with ApiProxy(plane, get_in_first) as proxy:
        kstale(*PATCH, "--yes", "--finalizer", HOLD, "-s", proxy.url)
    assert Counter(statuses) == {422: 15 * len(theirs), 200: 15}
    left = [api.get(body)["metadata"]["finalizers"] for body in objects.values()]
    assert left == [["example.com/keep"]] * 15


def test_an_object_recreated_under_the_patch_is_never_touched(plane, kstale, api, stage):
    old = stage.stuck("held")

    def recreate(exchange):
        if is_real_patch(exchange):
            remove_first_key(api, old, HOLD)
            stage.stuck("held")

    with ApiProxy(plane, recreate) as proxy:
        result = kstale.json(*PATCH, "--yes", "-s", proxy.url)
    new = api.get(old)
    assert result.items[0]["result"] == "gone"
    assert uid_of(new) != uid_of(old) and new["metadata"]["finalizers"] == [HOLD]


@pytest.mark.parametrize("applied", [True, False])
def test_a_lost_reply_is_settled_by_reading_back(plane, kstale, api, stage, applied):
    held, plain = stage.stuck("held"), stage.config_map("plain")

    def lose(exchange):
        if proxy.requests[-1].is_write and exchange.command != "GET":
            if applied:
                proxy.fetch(exchange)
            return not exchange.reset()
        return False

    with ApiProxy(plane, lose) as proxy:
        patched = kstale(*PATCH, "--yes", "-s", proxy.url)
        deleted = kstale("delete", "cm/plain", "--yes", "-s", proxy.url)
    assert (patched.code, deleted.code, len(proxy.writes)) == (1 - applied, 1 - applied, 2)
    assert [bool(api.get(body)) for body in (held, plain)] == [not applied] * 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_repair_leaves_a_true_journal_and_can_be_repeated(
    plane, kstale, api, stage, number
):
    objects = [stage.stuck(f"held-{n}") for n in range(4)]

    def hang_the_third(exchange):
        return is_real_patch(exchange) and exchange.route.endswith("held-2") and not exchange.hang()

    def steps_with(record):
        return sorted(line["step"] for line in kstale.journal() if line["record"] == record)

    with ApiProxy(plane, hang_the_third) as proxy:
        repairing = kstale.start(*PATCH, "--yes", "-s", proxy.url)
        eventually(lambda: len(proxy.writes) == 4 and len(steps_with("result")) == 3)
        repairing.send_signal(number)
        result = kstale.finish(repairing)
    assert [bool(api.get(body)) for body in objects] == [False, False, True, False]
    assert (steps_with("sending"), steps_with("result")) == ([1, 2, 3, 4], [1, 2, 4])
    assert len(list(kstale.home.glob("state/kstale/*/*.yaml"))) == 4
    if number == signal.SIGINT:
        assert (result.code, kstale.journal()[-1]["ending"]) == (130, "interrupted")
        assert "3 of 4 writes" in result.err and "journal.jsonl" in result.err
    assert kstale(*PATCH, "--yes").code == 0


def test_a_finalizer_that_a_webhook_puts_back_is_not_called_removed(plane, kstale, api, stage):
    held = stage.stuck("held")

    def accept_without_effect(exchange):
        return is_real_patch(exchange) and not exchange.reply(200, json.dumps(api.get(held)))

    with ApiProxy(plane, accept_without_effect) as proxy:
        result = kstale.json(*PATCH, "--yes", "-s", proxy.url)
    assert (result.code, result.items[0]["result"]) == (1, "failed")
    assert "kept the finalizer" in result.items[0]["detail"]


def test_independent_writes_are_in_flight_together(plane, kstale, stage):
    for number in range(8):
        stage.stuck(f"held-{number}")
        stage.config_map(f"plain-{number}")
    together = threading.Barrier(8, timeout=20)

    def wait_for_the_others(exchange):
        if Request(exchange).is_write:
            together.wait()

    with ApiProxy(plane, wait_for_the_others) as proxy:
        assert kstale(*PATCH, "--yes", "-s", proxy.url).code == 0
        names = (f"plain-{number}" for number in range(8))
        assert kstale("delete", "cm", *names, "--yes", "-s", proxy.url).code == 0
    assert len(proxy.writes) == 16
