"""A delete reads, decides and saves again after each wait."""

import os
import signal

import pytest

from tests.cluster.reports import named_in, results, run_of
from tests.sandbox.held_waves import during_first_wave, finalize, hold_first_wave, manifest_of
from tests.sandbox.operators import Installation
from tests.sandbox.processes import eventually
from tests.sandbox.servers import ApiProxy, Request
from tests.sandbox.staging import name_of, owned_by, template, uid_of


@pytest.fixture(scope="module")
def installed(plane):
    return Installation(plane.api)


@pytest.fixture
def widget(stage, installed):
    return hold_first_wave(stage, installed)


def delete_namespace(kstale, stage, *flags):
    return kstale.start("delete", f"ns/{stage.name}", "--yes", "-ojson", *flags)


def test_what_is_edited_or_made_by_its_controller_is_saved_and_named(kstale, api, stage, widget):
    edited, owner = (stage.config_map(name, data={"a": "old"}) for name in ("edited", "untouched"))
    run = delete_namespace(kstale, stage)
    with during_first_wave(api, widget):
        made = stage.config_map("made", owners=[owned_by(owner, controller=True)])
        api.patch(edited, {"data": {"a": "new"}})
    result = kstale.finish(run)
    assert result.code == 0, result.text
    changes = {(c["object"]["name"], c["change"], c["saved"]) for c in result.report["meanwhile"]}
    assert changes == {("made", "made", True), ("edited", "edited", True)}
    kstale("restore", run_of(result), "--yes")
    assert api.get(edited)["data"] == {"a": "new"} and api.get(made)


def test_anything_else_that_is_made_meanwhile_stops_it_under_yes_too(kstale, api, stage, widget):
    run = delete_namespace(kstale, stage)
    with during_first_wave(api, widget):
        stage.bound_volume()
        stage.make("v1", "Secret", "late")
    result = kstale.finish(run)
    assert (result.code, result.report["result"]) == (1, "stopped")
    assert "secret/late" in result.report["errors"][0] and not api.is_deleting(stage.namespace)
    again = kstale.paste(result.report["resume"])
    assert again.code == 0 and ("Secret", "late") in named_in(again, "losses")
    assert results(kstale.json("restore", run_of(again), "--yes"))["data"] == "restored"


def test_a_new_risk_stops_the_later_waves_and_the_command_goes_on(kstale, api, stage, widget):
    run = delete_namespace(kstale, stage)
    with during_first_wave(api, widget):
        volume, _ = stage.bound_volume(reclaim="Delete")
    result = kstale.finish(run)
    assert (result.code, result.report["result"]) == (1, "stopped")
    assert name_of(volume) in result.report["errors"][0] and not api.is_deleting(stage.namespace)
    again = kstale.paste(result.report["resume"])
    assert again.code == 0 and ("PersistentVolume", name_of(volume)) in named_in(again, "risks")


def test_a_person_is_asked_again_before_more_goes(kstale, api, stage, widget):
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"y\n")
    run = kstale.start("delete", f"ns/{stage.name}", stdin=terminal)
    with during_first_wave(api, widget):
        late = stage.config_map("late")
    result = kstale.finish(run)
    for end in (keyboard, terminal):
        os.close(end)
    assert result.code == 1 and f"configmap/late in {stage.name} would now go too" in result.out
    assert f"  kstale delete ns/{stage.name}\n" in result.out and api.get(late)


def test_a_target_that_is_replaced_keeps_its_namespace(kstale, api, stage, widget, tmp_path):
    old = stage.config_map("settings")
    path = manifest_of(tmp_path / "app.yaml", stage.namespace, old)
    run = kstale.start("delete", "-f", path, "--yes")
    with during_first_wave(api, widget):
        api.delete(old)
        stage.config_map("settings", data={"a": "new"})
    result = kstale.finish(run)
    assert result.code == 1 and "configmap/settings" in result.out and "replaced" in result.out
    assert api.get(old)["data"] and not api.is_deleting(stage.namespace)


def test_a_step_that_fails_keeps_the_namespace(plane, kstale, api, stage, widget, tmp_path):
    guarded = stage.config_map("guarded")
    path = manifest_of(tmp_path / "app.yaml", stage.namespace, guarded)

    def refuse(exchange):
        is_its_delete = Request(exchange).is_write and exchange.route.endswith("/guarded")
        return is_its_delete and not exchange.reply(403)

    with ApiProxy(plane, refuse) as proxy:
        run = kstale.start("delete", "-f", path, "--yes", "-ojson", "-s", proxy.url)
        with during_first_wave(api, widget):
            pass
        result = kstale.finish(run)
    assert (result.code, result.report["result"]) == (1, "failed") and result.report["resume"]
    assert api.get(guarded) and not api.is_deleting(stage.namespace)


def test_a_second_run_names_the_one_that_was_interrupted(kstale, api, stage, widget):
    first = delete_namespace(kstale, stage)
    api.wait_deleting(widget)
    first.send_signal(signal.SIGINT)
    assert kstale.finish(first).code == 130
    finalize(api, widget)
    (earlier,) = (each["run"] for each in kstale.json("history").items)
    second = kstale.json("delete", f"ns/{stage.name}", "--yes")
    assert (second.code, second.report["earlierRuns"]) == (0, [earlier])
    *_, command = kstale("restore", run_of(second), "--yes").out.splitlines()
    assert earlier in command and not api.get(widget)
    kstale.paste(command.replace("--dry-run", "--yes"))
    assert api.get(widget)


def test_of_two_objects_with_one_name_the_later_comes_back(kstale, api, stage, widget):
    owners = [owned_by(stage.config_map("maker"), controller=True)]
    maps = [stage.config_map(f"settings-{n}", data={"a": "old"}, owners=owners) for n in range(6)]
    run = delete_namespace(kstale, stage)
    with during_first_wave(api, widget):
        for each in maps:
            api.delete(each)
            stage.config_map(name_of(each), data={"a": "new"}, owners=owners)
    kstale("restore", run_of(kstale.finish(run)), "--yes")
    assert [api.get(each)["data"]["a"] for each in maps] == ["new"] * 6


def test_what_the_waiting_object_comes_to_own_is_saved_during_the_wait(kstale, api, stage, widget):
    run = delete_namespace(kstale, stage)
    with during_first_wave(api, widget):
        late = stage.config_map("late", owners=[owned_by(widget)])
        eventually(lambda: any(kstale.home.glob(f"state/kstale/*/*{uid_of(late)[:8]}*")))
    assert ("ConfigMap", "late") in named_in(kstale.finish(run), "meanwhile")


def test_what_the_first_wave_sets_off_is_no_new_risk(kstale, api, stage, widget):
    mounts = [{"name": "login", "secret": {"secretName": "login"}}]
    # While this is held, the collector leaves what it owns, as a slow one would.
    parent = stage.config_map("parent", owners=[owned_by(widget)], finalizers=["a.test/hold"])
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template("a", volumes=mounts)}
    stage.make("apps/v1", "Deployment", "user", spec=spec, owners=[owned_by(parent)])
    login = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "login", "namespace": stage.name},
    }
    run = kstale.start("delete", "-f", manifest_of(kstale.home / "a.yaml", widget, login), "--yes")
    with during_first_wave(api, widget):
        pass
    api.wait_gone(login)
    finalize(api, parent)
    assert kstale.finish(run).code == 0


def test_an_object_that_need_no_longer_go_early_stops_nothing(
    kstale, api, stage, installed, widget
):
    user = stage.custom(
        installed.definition,
        "user",
        finalizers=[installed.key],
        spec={"widgetRef": {"name": "first"}},
    )
    run = delete_namespace(kstale, stage)
    with during_first_wave(api, user):
        finalize(api, widget)
    result = kstale.finish(run)
    assert (result.code, len(result.report["waves"])) == (0, 3), result.text
