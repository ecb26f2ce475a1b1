"""A delete does what its preview said or it stops, with --yes too. What is saved is what went."""

import base64
import stat

import pytest

from tests.cluster.reports import all_risks, named_in, results, run_of
from tests.sandbox.faults import dead_conversion, refusing_creates
from tests.sandbox.operators import Installation
from tests.sandbox.processes import eventually
from tests.sandbox.servers import ApiProxy, Request
from tests.sandbox.staging import Stage, allow, name_of, owned_by, uid_of

PASSWORD = "hunter2"
ENCODED = base64.b64encode(PASSWORD.encode()).decode()


def has_begun(kstale):
    """The journal is opened after the preview and the answer."""
    return any(kstale.home.glob("state/kstale/*/journal.jsonl"))


def before_each_write(change):
    """A fault for ApiProxy: the cluster changes between kstale's last read and its DELETE."""
    return lambda exchange: Request(exchange).is_write and change() and False


@pytest.mark.parametrize("status", [503, 429, 403])
def test_a_list_that_fails_after_the_preview_stops_it(plane, kstale, api, stage, status):
    maps = [stage.config_map(f"settings-{number}") for number in range(5)]

    def fail(exchange):
        is_hit = "/configmaps" in exchange.route and has_begun(kstale)
        return is_hit and not exchange.reply(status, headers={"Retry-After": 0})

    with ApiProxy(plane, fail) as proxy:
        result = kstale("delete", f"ns/{stage.name}", "--yes", "-s", proxy.url)
    assert result.code != 0 and "configmaps" in result.out.split("saved first")[1], result.text
    assert not api.is_deleting(stage.namespace) and all(map(api.get, maps))


def test_a_namespace_whose_content_cannot_be_listed_is_not_deleted_unsaved(
    plane, kstale, api, stage
):
    with ApiProxy(plane, lambda e: "/configmaps" in e.route and not e.reply(503)) as proxy:
        words = ("delete", f"ns/{stage.name}", "--yes", "--no-wait", "-s", proxy.url)
        refused = kstale(*words)
        assert refused.code == 1 and "--no-backup" in refused.out
        assert not api.is_deleting(stage.namespace)
        assert kstale(*words, "--no-backup").code == 0


@pytest.mark.parametrize("status", [503, 429])
def test_an_owner_whose_dependents_cannot_be_listed_for_now_is_not_deleted(
    plane, kstale, api, stage, status
):
    owner = stage.make("v1", "ServiceAccount", "owner")
    dependent = stage.config_map("settings", meta={"ownerReferences": [owned_by(owner)]})

    def fail(exchange):
        is_hit = "/configmaps" in exchange.route
        return is_hit and not exchange.reply(status, headers={"Retry-After": 0})

    with ApiProxy(plane, fail) as proxy:
        refused = kstale("delete", "sa/owner", "--yes", "-s", proxy.url)
    assert refused.code == 1 and "--no-backup" in refused.out
    assert api.get(owner) and api.get(dependent)


def test_a_type_that_will_stay_unlistable_is_a_loss_and_the_rest_is_saved(kstale, api, stage):
    other = Stage(api)
    other.config_map("settings")
    with dead_conversion(stage) as definition:
        deleted = kstale.json("delete", f"ns/{other.name}", "--yes", "--no-wait")
    (loss,) = deleted.report["losses"]
    assert deleted.code == 0 and name_of(definition) in loss["message"]
    assert any(kstale.home.glob("state/kstale/*/configmaps_*settings*"))


def test_the_objects_of_a_crd_that_serves_no_version_are_named_as_lost(kstale, api, stage):
    definition = stage.definition()
    stage.custom(definition, "hidden")
    (version,) = definition["spec"]["versions"]
    api.patch(definition, {"spec": {"versions": [version | {"served": False}]}})
    group, words = definition["spec"]["group"], ("delete", "crd", name_of(definition), "--yes")
    eventually(lambda: group not in str(api.call("GET", "/apis")), "the type to be withdrawn")
    assert kstale(*words, "--strict").code == 1 and not api.is_deleting(definition)
    deleted = kstale.json(*words)
    assert named_in(deleted, "losses") == {("CustomResourceDefinition", name_of(definition))}


def test_the_right_to_list_a_secret_is_enough_to_save_it(kstale, api, stage):
    secret = stage.make("v1", "Secret", "key", data={"a": ENCODED})
    user = ("--as", stage.user([allow("list delete", "secrets")]))
    deleted = kstale.json("delete", "secret/key", "--backup-secrets", "--yes", *user)
    assert (deleted.code, deleted.report["saved"]) == (0, 1), deleted.text
    assert kstale("restore", run_of(deleted), "--yes").code == 0
    assert api.get(secret)["data"] == {"a": ENCODED}


@pytest.mark.parametrize(
    ("setup", "size"),
    [
        ("touch state", 1),
        ("ulimit -f 1", 1),
        ("ulimit -f 40", 100_000),
    ],
    ids=["no folder", "no room at all", "no room for this object"],
)
def test_without_room_for_a_backup_nothing_is_deleted(kstale, api, stage, setup, size):
    kept = stage.config_map("kept", data={"a": "b" * size})
    script, words = f'{setup}; exec "$@"', ("delete", "cm/kept", "--yes")
    refused = kstale.in_shell(script, *words)
    assert refused.code == 1 and "--no-backup" in refused.text and api.get(kept)
    assert kstale.in_shell(script, *words, "--dry-run").code == 0
    assert kstale.in_shell(script, *words, "--no-backup").code == 0 and not api.get(kept)


def test_without_room_for_the_journal_nothing_is_deleted(kstale, api, stage):
    maps = [stage.config_map(f"settings-{number}") for number in range(100)]
    result = kstale.in_shell('ulimit -f 20; exec "$@"', "delete", "cm", "--all", "--yes")
    assert result.code == 1 and "cannot write the journal" in result.err
    assert "--no-backup" in result.err and all(map(api.get, maps))


def test_a_listed_finalizer_whose_clean_up_is_not_described_is_a_risk(kstale, api, stage):
    operator = Installation(api, name="rancher")
    held = stage.custom(operator.definition, "downstream", finalizers=["wrangler.cattle.io/remove"])
    preview = kstale.json("delete", f"ns/{stage.name}", "--dry-run")
    assert all_risks(preview) == {("ExternalUnknown", "Widget", "downstream")}
    strict = kstale.json("delete", f"ns/{stage.name}", "--strict", "--yes")
    assert (strict.code, strict.report["result"], api.is_deleting(held)) == (1, "refused", False)


def test_a_secret_is_named_as_lost_and_never_as_saved(kstale, api, stage):
    secret = stage.make("v1", "Secret", "key", data={"a": ENCODED})
    strict = kstale("delete", "secret/key", "--strict", "--yes")
    assert strict.code == 1 and "--backup-secrets" in strict.out and api.get(secret)
    assert kstale("delete", "secret/key", "--backup-secrets", "--no-backup").code == 2
    result = kstale("delete", "secret/key", "--yes")
    assert result.code == 0 and "secret/key: the data is not saved" in result.out
    assert "saved first" not in result.out and "kstale restore" not in result.out
    assert [path.name for path in kstale.home.glob("state/kstale/*/*")] == ["journal.jsonl"]
    (run,) = kstale.json("history").items
    restored = kstale.json("restore", run["run"], "--yes")
    assert (restored.code, results(restored), api.get(secret)) == (1, {"key": "refused"}, None)
    stage.make("v1", "Secret", "key")
    assert kstale("restore", run["run"], "--yes").code == 0


def test_with_the_flag_a_secret_is_saved_privately_and_comes_back(kstale, api, stage):
    data = {"a": ENCODED, "binary": base64.b64encode(bytes(range(256))).decode()}
    meta = {"annotations": {"note": "kept"}}
    secret = stage.make(
        "v1", "Secret", "key", data=data, type="acme/key", immutable=True, meta=meta
    )
    deleted = kstale.json("delete", f"ns/{stage.name}", "--backup-secrets", "--strict", "-y", "-v")
    assert (deleted.code, deleted.report["losses"]) == (0, []), deleted.text
    (path,) = kstale.home.glob("state/kstale/*/secrets_*")
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]
    restored = kstale.json("restore", run_of(deleted), "--yes", "-v")
    assert (restored.code, results(restored)["key"]) == (0, "restored"), restored.text
    now = api.get(secret)
    assert (now["data"], now["type"], now["metadata"]["annotations"]) == (
        data,
        "acme/key",
        {"note": "kept"},
    )
    history = kstale("history", run_of(deleted), "-owide").text
    journals = "".join(each.read_text() for each in kstale.home.glob("state/kstale/*/*.jsonl"))
    assert ENCODED not in deleted.text + restored.text + history + journals


def test_a_policy_that_refuses_a_restored_secret_is_not_quoted(kstale, api, stage):
    stage.make("v1", "Secret", "key", data={"a": ENCODED})
    deleted = kstale.json("delete", "secret/key", "--backup-secrets", "--yes")
    canary = {"apiVersion": "v1", "kind": "Secret", "data": {"a": "YQ=="}}
    refusing_creates(stage, canary, "'saw ' + object.data.a")
    restored = kstale.json("restore", run_of(deleted), "--yes")
    assert restored.code == 1 and "withheld" in restored.text and ENCODED not in restored.text


def test_the_token_of_an_account_that_is_made_anew_is_not_restored(kstale, api, stage):
    account = stage.make("v1", "ServiceAccount", "robot")
    meta = {"annotations": {"kubernetes.io/service-account.name": "robot"}}
    secret = stage.make("v1", "Secret", "t", type="kubernetes.io/service-account-token", meta=meta)
    old = eventually(lambda: api.get(secret).get("data", {}).get("token"))
    deleted = kstale.json("delete", "sa/robot", "--backup-secrets", "--yes")
    assert named_in(deleted, "losses") == {("Secret", "t")}
    assert kstale("restore", run_of(deleted), "--yes").code == 0
    assert eventually(lambda: api.get(secret).get("data", {}).get("token")) != old
    annotations = api.get(secret)["metadata"]["annotations"]
    assert annotations["kubernetes.io/service-account.uid"] == uid_of(api.get(account))


@pytest.mark.parametrize("moment", ["at the prompt", "just before the DELETE"])
def test_an_object_that_is_relabelled_is_spared(plane, kstale, api, stage, moment):
    kept = stage.config_map("kept", meta={"labels": {"app": "old"}})

    def relabel(*_):
        return api.patch(kept, {"metadata": {"labels": {"app": "new"}}})

    words = ("delete", "cm", "-l", "app=old", "--no-backup")
    with ApiProxy(plane, before_each_write(relabel)) as proxy:
        if moment == "at the prompt":
            result = kstale.at_the_prompt(relabel, *words)
        else:
            result = kstale(*words, "--yes", "-s", proxy.url)
    assert result.code == 1 and "no longer matches app=old" in result.out and api.get(kept)


@pytest.mark.parametrize("kind", ["ConfigMap", "Secret"])
def test_an_edit_just_before_the_delete_is_in_the_backup(plane, kstale, api, stage, kind):
    target = stage.make("v1", kind, "settings", data={"a": "b2xk"})
    edit = before_each_write(lambda: api.patch(target, {"data": {"a": "bmV3"}}))
    with ApiProxy(plane, edit) as proxy:
        deleted = kstale.json("delete", kind, "settings", "--backup-secrets", "-y", "-s", proxy.url)
    assert (deleted.code, named_in(deleted, "meanwhile")) == (0, {(kind, "settings")})
    assert kstale("restore", run_of(deleted), "--yes").code == 0
    assert api.get(target)["data"] == {"a": "bmV3"}


def test_an_object_that_never_holds_still_goes_only_without_a_backup(plane, kstale, api, stage):
    target = stage.config_map("busy")
    edit = before_each_write(lambda: api.patch(target, {"data": {"n": str(len(proxy.requests))}}))
    with ApiProxy(plane, edit) as proxy:
        words = ("delete", "cm/busy", "--yes", "-s", proxy.url)
        refused = kstale(*words)
        assert refused.code == 1 and "--no-backup" in refused.out and api.get(target)
        assert kstale(*words, "--no-backup").code == 0


def test_a_ready_object_with_a_completion_time_comes_back(kstale, api, stage):
    definition, other = stage.definition(status=True), Stage(api)
    for place, kind in ((stage, "Ready"), (other, "Succeeded")):
        conditions = [{"type": kind, "status": "True"}]
        widget = place.custom(definition, kind.lower())
        api.set_status(widget, completionTime="2024-05-01T10:00:00Z", conditions=conditions)
    deleted = kstale.json("delete", "crd", definition["metadata"]["name"], "--yes")
    warned = [loss for loss in deleted.report["losses"] if "only if you name it" in loss["message"]]
    restored = results(kstale.json("restore", run_of(deleted), "--yes"))
    assert [loss["object"]["name"] for loss in warned] == ["succeeded"]
    assert (restored["ready"], restored["succeeded"]) == ("restored", "refused")
