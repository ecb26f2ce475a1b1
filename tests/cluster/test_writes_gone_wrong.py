"""Plans that must stop, or say so, when the cluster does not do as planned."""

import json
import re
import threading
from pathlib import Path

import pytest

from kstale.model.support.parallel import in_parallel
from tests.cluster.reports import PATCH, results
from tests.sandbox.faults import admission_policy
from tests.sandbox.processes import eventually
from tests.sandbox.running import read_until
from tests.sandbox.servers import ApiProxy, Request
from tests.sandbox.staging import HOLD, Stage, allow, name_of, owned_by, uid_of, unique

FINDS_CONTROLLERS = [
    allow("list", "*", "apps,coordination.k8s.io,rbac.authorization.k8s.io"),
    allow("list", "events persistentvolumeclaims"),
]


def terminating_namespace(stage):
    """With one object that a repair can clear, and one that only forcing gets past."""
    held = stage.config_map("held", finalizers=[HOLD])
    guarded = stage.make(
        "v1", "Secret", "guarded", finalizers=["service.kubernetes.io/load-balancer-cleanup"]
    )
    stage.api.delete_namespace(stage.namespace)
    stage.api.wait_deleting(held, guarded)
    return held


def test_a_namespace_is_not_finalized_after_a_patch_of_its_content_failed(kstale, api, stage):
    admission_policy(stage, "request.dryRun")
    held = terminating_namespace(stage)
    result = kstale.json("finalizers", "ns", stage.name, "--patch", "--force", "--yes")
    assert api.get(stage.namespace)["spec"]["finalizers"] == ["kubernetes"] and api.get(held)
    namespace = next(item for item in result.items if item["object"]["name"] == stage.name)
    assert (result.code, namespace["result"]) == (1, "failed")
    assert "configmap/held" in namespace["detail"] and "not attempted" in namespace["detail"]


def test_a_namespace_is_not_finalized_while_content_that_was_to_go_remains(
    plane, kstale, api, stage
):
    held = terminating_namespace(stage)
    gone = api.get(held)
    gone["metadata"]["finalizers"] = []

    def pretend(exchange):
        patch = exchange.command == "PATCH" and "dryRun" not in exchange.query
        return patch and not exchange.reply(200, json.dumps(gone))

    with ApiProxy(plane, pretend) as proxy:
        words = ("finalizers", "ns", stage.name, "--patch", "--force", "--yes", "--timeout=1s")
        result = kstale(*words, "-s", proxy.url)
    assert result.code == 1 and "had to go first" in result.out and api.get(stage.namespace)


def test_gaps_come_before_the_prompt_and_count_in_the_exit_code(kstale, api, stage):
    rules = [
        allow("*", "configmaps namespaces namespaces/finalize pods"),
        *FINDS_CONTROLLERS,
    ]
    user = stage.user(rules, everywhere=True)
    terminating_namespace(stage)
    shown = []
    words = ("finalizers", "ns", stage.name, "--patch", "--force", "--as", user, "-owide")
    result = kstale.at_the_prompt(shown.append, *words)
    assert (
        re.search(r"Could not read .*\bsecrets\b", shown[0])
        and "That will be stranded too" in shown[0]
    )
    assert (result.code, api.get(stage.namespace)) == (3, None)


def test_a_repair_beside_unreadable_types_exits_3(kstale, stage):
    stage.stuck("held")
    rules = [allow("*", "configmaps"), *FINDS_CONTROLLERS]
    result = kstale.json(*PATCH, "--yes", "--as", stage.user(rules, everywhere=True))
    assert (result.code, results(result)) == (3, {"held": "gone"})


def test_the_rehearsal_is_of_the_very_write_that_is_planned(kstale, api, stage):
    held = stage.stuck("held", finalizers=["example.com/a", "example.com/b"])
    admission_policy(
        stage, "has(object.metadata.finalizers) && 'example.com/a' in object.metadata.finalizers"
    )
    words = ("finalizers", "cm/held", "--patch", "--yes", "--finalizer")
    assert results(kstale.json(*words, "example.com/a")) == {"held": "refused"}
    assert results(kstale.json(*words, "example.com/b")) == {"held": "patched"}
    assert api.get(held)["metadata"]["finalizers"] == ["example.com/a"]


def test_a_sample_explains_but_does_not_refuse(kstale, stage):
    for name in "abcd":
        stage.stuck(name)
    admission_policy(stage, "oldObject.metadata.name == 'd'")
    result = kstale.json(*PATCH, "--yes")
    assert results(result) == {"a": "refused", "b": "refused", "c": "refused", "d": "gone"}


@pytest.mark.parametrize("kind", ["pod", "namespace"])
def test_orphan_is_refused_where_the_server_would_ignore_it(kstale, api, stage, kind):
    if kind == "pod":
        owner = stage.pod("polite", stage.node(), grace=600)
    else:
        other = Stage(api)
        other.config_map("held", finalizers=[HOLD])
        owner = other.namespace
    stage.config_map("child", owners=[owned_by(owner)])
    api.delete(owner)
    words = ("delete", kind, name_of(owner), "--no-wait", "--yes")
    for policy in ("orphan", "foreground"):
        result = kstale(*words, f"--cascade={policy}")
        assert result.code == 1 and "ignores a second policy" in result.err
    assert kstale(*words).code == 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [((), "--cascade=orphan would have no effect"), (["--no-backup"], "ignored --cascade=orphan")],
)
def test_orphan_that_loses_the_race_with_another_delete_says_so(
    plane, kstale, api, stage, flags, words
):
    pod = stage.pod("polite", stage.node(), grace=600)

    def get_in_first(exchange):
        if Request(exchange).is_write:
            api.delete(pod)

    with ApiProxy(plane, get_in_first) as proxy:
        result = kstale(
            "delete", "pod/polite", "--cascade=orphan", "-y", "--no-wait", "-s", proxy.url, *flags
        )
    assert result.code == 1 and words in result.out


@pytest.mark.parametrize("flags", ["--yes --yes=false", "-y --yes=0", "--yes -y=false"])
def test_the_last_value_of_yes_wins(kstale, api, stage, flags):
    body = stage.config_map("a")
    assert kstale("delete", "cm/a", *flags.split()).code == 2 and api.get(body)


def test_kubectl_reads_a_backup_and_a_report_as_the_same_strings(plane, kstale, api, stage):
    words = [
        "012345678901",
        "1234e56",
        "N",
        "0o17",
        "y",
        "1_000",
        "0b1",
        "1:20",
        ".5",
        "~",
        "=",
        "Off",
    ]
    data = {f"k{number}": word for number, word in enumerate(words)} | {"y": "key", "1e3": "key"}
    stage.stuck("1234e56", data=data)
    assert 'name: "1234e56"' in kstale("finalizers", "--older-than=0s", "-oyaml").out
    (item,) = kstale.json(*PATCH, "--yes").items
    read = plane.kubectl(
        "create", "--dry-run=client", "--validate=false", "-ojson", "-f", item["backup"]
    )
    assert json.loads(read)["data"] == data


def test_a_repair_goes_on_and_is_journalled_when_stderr_is_lost(plane, kstale, api, stage):
    objects = [stage.stuck(f"held-{number}") for number in range(3)]
    closed = threading.Event()

    def hold_the_writes(exchange):
        if Request(exchange).is_write:
            closed.wait()

    with ApiProxy(plane, hold_the_writes) as proxy:
        repairing = kstale.start(*PATCH, "--yes", "-v", "-s", proxy.url)
        read_until(repairing.stderr, lambda line: "This removes" in line)
        repairing.stderr.close()
        closed.set()
        assert "Gone" in repairing.stdout.read() and repairing.wait() == 0
    assert not any(map(api.get, objects)) and kstale.journal()[-1]["ending"] == "finished"


def test_a_dead_server_is_given_up_on_and_what_was_not_done_is_listed(plane, kstale, stage):
    for number in range(60):
        stage.stuck(f"held-{number}")
    unanswered = []

    def die_at_the_first_write(exchange):
        if proxy.writes:
            unanswered.append(exchange.route)
            return not exchange.hang()
        return False

    with ApiProxy(plane, die_at_the_first_write) as proxy:
        result = kstale.json(*PATCH, "--yes", "--request-timeout=2s", "-s", proxy.url)
    skipped = [item for item in result.items if "stopped answering" in item["detail"]]
    assert (result.code, set(results(result).values())) == (1, {"failed"})
    assert len(skipped) >= 40 and len(unanswered) < 45


def nested(depth):
    value = "core"
    for _ in range(depth):
        value = {"a": value}
    return value


def test_a_deeply_nested_resource_is_drawn_backed_up_and_repaired(plane, kstale, api, stage):
    deep = stage.custom(
        stage.definition(), "deep", finalizers=[HOLD], spec=nested(400), status=nested(400)
    )
    api.delete(deep)
    name = f"widget.{deep['apiVersion'][:-3]}/deep"
    assert kstale("owners", "tree", name).code == 0
    result = kstale.json("finalizers", name, "--patch", "--yes")
    assert (result.code, results(result)) == (0, {"deep": "gone"})
    assert json.loads(Path(result.items[0]["backup"]).read_text())["spec"] == nested(400)


def test_a_resource_too_deep_to_decode_is_a_gap(plane, kstale):
    page = '{"metadata":{},"items":[{"spec":' + "[" * 50_000 + "]" * 50_000 + "}]}"
    with ApiProxy(plane, lambda e: e.route.endswith("/pods") and not e.reply(200, page)) as proxy:
        result = kstale("finalizers", "-s", proxy.url)
    assert result.code == 3 and "nested too deeply" in result.out


def test_closed_streams_give_a_clear_error_or_a_result(kstale, api, stage):
    body = stage.config_map("a")
    blind = kstale.in_shell('exec "$@" >&-', "delete", "cm/a", "--yes")
    assert blind.code == 3 and "stdout is closed" in blind.err and api.get(body)
    assert kstale.in_shell('exec "$@" <&-', "delete", "cm/a").code == 2
    quiet = kstale.in_shell('exec "$@" 2>&-', "delete", "cm/a", "--yes", "-v")
    assert quiet.code == 0 and "Deleted" in quiet.out and not api.get(body)


def test_neither_a_namespaces_condition_nor_an_event_quotes_a_secret(kstale, api, stage):
    secret = stage.make("v1", "Secret", "login", stringData={"a": "hunter2"})
    held = stage.stuck("held", kind="Secret", stringData={"a": "hunter2"})
    value = secret["data"]["a"]
    about = {"uid": uid_of(held), "namespace": stage.name}
    stage.make(
        "v1", "Event", "e", involvedObject=about, type="Warning", reason="Saw", message=value
    )
    texts = [kstale.json("finalizers", "secret/held").text]
    admission_policy(
        stage,
        "false",
        ["secrets", "configmaps"],
        "DELETE",
        messageExpression="'saw ' + (has(oldObject.data) ? oldObject.data.a : '')",
    )
    api.delete(stage.namespace)
    eventually(lambda: value in str(api.get(stage.namespace)))
    for words in ([], ["-ojson"], ["--patch", "--yes"]):
        texts.append(kstale("finalizers", "ns", stage.name, *words).text)
    assert all("withheld" in text and value not in text for text in texts[:3])
    forced = kstale.json("finalizers", "ns", stage.name, "--patch", "--force", "--yes")
    saved = "".join(path.read_text() for path in kstale.home.glob("state/kstale/*/*"))
    assert "ContentDeletionFailed" in saved and value not in texts[3] + forced.text + saved


def test_the_read_back_grows_with_types_plus_objects(plane, kstale, api, stage):
    def requests_for(count):
        label = unique("batch")
        places = [Stage(api) for _ in range(count)]
        for place in places:
            api.patch(place.namespace, {"metadata": {"labels": {"batch": label}}})
        in_parallel(terminating_namespace, places)
        with ApiProxy(plane) as proxy:
            result = kstale.json(*PATCH, "-A", "-l", f"batch={label}", "--yes", "-s", proxy.url)
        assert sum(item["result"] == "gone" for item in result.items) == count
        return len(proxy.requests)

    few, many = requests_for(4), requests_for(14)
    # A namespace has more than 30 types, and here two objects.
    assert (many - few) / 10 < 15


def test_a_write_that_times_out_is_unknown_and_not_failed(plane, kstale, stage):
    stage.config_map("plain")
    stage.stuck("held")
    with ApiProxy(plane, lambda e: Request(e).is_write and not e.hang()) as proxy:
        flags = ("--yes", "--request-timeout=2s", "--timeout=1s", "-s", proxy.url)
        deleted = kstale("delete", "cm/plain", *flags)
        assert [line["result"] for line in kstale.journal() if "result" in line] == ["unknown"]
        patched = kstale(*PATCH, *flags)
    assert [(r.code, "still may" in r.out) for r in (deleted, patched)] == [(3, True)] * 2


def test_one_failing_type_does_not_stop_the_repair_of_others(plane, kstale, stage):
    for number in range(24):
        stage.stuck(f"map-{number}")
    stage.stuck("login", kind="Secret")

    def fail_config_maps(exchange):
        return (
            exchange.command == "PATCH"
            and "/configmaps/" in exchange.route
            and not exchange.reply(503)
        )

    with ApiProxy(plane, fail_config_maps) as proxy:
        assert results(kstale.json(*PATCH, "--yes", "-s", proxy.url))["login"] == "gone"


def test_naming_the_finalizer_waives_the_search_for_its_controller(kstale, stage):
    stage.stuck("held")
    user = stage.user([allow("*", "configmaps")])
    words = ("finalizers", "cm/held", "--patch", "--yes", "--finalizer", HOLD, "--as", user)
    assert kstale(*words).code == 0
