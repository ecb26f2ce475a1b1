"""`finalizers --patch` against other writers, lost replies, signals and a bad backup folder."""

import signal
import stat
import threading
from pathlib import Path

import pytest
import yaml

from tests.sandbox.api import path_of
from tests.sandbox.processes import eventually
from tests.sandbox.running import BIN
from tests.sandbox.servers import ApiProxy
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
    assert dry.items[0]["result"] == "planned" and "Plan for context sandbox" in dry.err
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
    limit = "ulimit -f 1; " * (fault == "full")
    result = kstale(
        *PATCH, "--yes", command=("bash", "-c", limit + 'exec "$@"', "-", BIN / "kstale")
    )
    assert result.code == 1 and "cannot save a backup" in result.out
    assert api.get(held) and not list(kstale.home.glob("state/kstale/*/*"))


def test_a_list_that_shifts_under_the_patch_loses_only_the_intended_key(plane, kstale, api, stage):
    held = stage.stuck("held", finalizers=["example.com/a", HOLD, "example.com/c"])

    def shift(exchange):
        if is_real_patch(exchange) and len(proxy.writes) == 1:
            remove_first_key(api, held, "example.com/a")

    with ApiProxy(plane, shift) as proxy:
        result = kstale.json(*PATCH, "--yes", "--finalizer", HOLD, "-s", proxy.url)
    assert (result.code, result.items[0]["result"], len(proxy.writes)) == (1, "patched", 2)
    assert api.get(held)["metadata"]["finalizers"] == ["example.com/c"]


def test_a_racing_writer_never_loses_its_finalizer(kstale, api, stage):
    theirs = [f"example.com/{number}" for number in range(5)]
    objects = [
        stage.stuck(f"held-{n}", finalizers=[*theirs, HOLD, "example.com/keep"]) for n in range(15)
    ]

    def race():
        eventually(lambda: list(kstale.home.glob("state/kstale/*")))
        for body in objects:
            for key in theirs:
                remove_first_key(api, body, key)

    racer = threading.Thread(target=race)
    racer.start()
    kstale(*PATCH, "--yes", "--finalizer", HOLD)
    racer.join()
    assert [api.get(body)["metadata"]["finalizers"] for body in objects] == [
        ["example.com/keep"]
    ] * 15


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
def test_an_interrupted_repair_is_safe_to_repeat(plane, kstale, api, stage, number):
    objects = [stage.stuck(f"held-{n}") for n in range(4)]

    def hang_the_third(exchange):
        return is_real_patch(exchange) and len(proxy.writes) == 3 and not exchange.hang()

    with ApiProxy(plane, hang_the_third) as proxy:
        repairing = kstale.start(*PATCH, "--yes", "-s", proxy.url)
        eventually(lambda: len(proxy.writes) == 3)
        repairing.send_signal(number)
        assert kstale.finish(repairing).code in (130, -signal.SIGKILL)
    assert [bool(api.get(body)) for body in objects] == [False, False, True, True]
    assert len(list(kstale.home.glob("state/kstale/*/*.yaml"))) == 3
    assert kstale(*PATCH, "--yes").code == 0
