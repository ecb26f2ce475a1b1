"""A random application is deleted under another writer and a failing request, and is restored.

Afterwards every object is still there, is back, or was named as lost in a preview.
"""

import json
import os
import random
import re
import threading

import pytest

from kstale.model.support.parallel import in_parallel
from tests.sandbox.held_waves import finalize, hold_first_wave, manifest_of
from tests.sandbox.operators import RBAC, Installation
from tests.sandbox.processes import eventually
from tests.sandbox.running import Kstale
from tests.sandbox.servers import ApiProxy
from tests.sandbox.staging import Stage, allow, name_of, owned_by, uid_of

SEEDS = int(os.environ.get("KSTALE_TEST_SEEDS", "18"))


class Application:
    """What its users have made, as they last wrote it."""

    def __init__(self, stage, installed, chance):
        self.stage, self._installed, self._chance = stage, installed, chance
        self.objects, self._made = {}, 0

    def create(self, name=None, kind=None):
        stage, self._made = self.stage, self._made + 1
        makers = {
            "ConfigMap": lambda **f: stage.config_map(data={"n": str(self._made)}, **f),
            "Secret": lambda **f: stage.make(
                "v1", "Secret", stringData={"n": str(self._made)}, **f
            ),
            "Deployment": lambda **f: stage.workload("Deployment", replicas=1, **f),
            "Role": lambda **f: stage.make(f"{RBAC}/v1", "Role", rules=[allow("get", "pods")], **f),
            "Service": lambda **f: stage.make("v1", "Service", spec={"ports": [{"port": 1}]}, **f),
            "Widget": lambda **f: stage.custom(self._installed.definition, spec={"n": 1}, **f),
        }
        kind = kind or self._chance.choice(sorted(makers))
        parents = [each for each in self.objects.values() if each["kind"] == "ConfigMap"]
        owners = self._chance.sample(parents, min(len(parents), self._chance.choice([0, 0, 1])))
        made = makers[kind](name=name or f"o-{self._made}", owners=map(owned_by, owners))
        self.objects[kind, name_of(made)] = made
        if kind == "Service" and not name:
            self.objects["Endpoints", name_of(made)] = stage.make("v1", "Endpoints", name_of(made))

    def edit(self):
        key = self._chance.choice(sorted(self.objects))
        change = {"metadata": {"labels": {"edit": str(self._chance.getrandbits(16))}}}
        self.objects[key] = self.stage.api.patch(self.objects[key], change)

    def replace(self):
        """Only what takes nothing along, as that loss would be the writer's own."""
        owners = {r["uid"] for o in self.objects.values() for r in _owners(o)}
        alone = [k for k, o in self.objects.items() if uid_of(o) not in owners]
        if alone := sorted(key for key in alone if key[0] not in ("Service", "Endpoints")):
            kind, name = self._chance.choice(alone)
            self.stage.api.delete(self.objects.pop((kind, name)))
            self.create(name, kind)


def _owners(body):
    return body["metadata"].get("ownerReferences", [])


def content_of(body):
    content = {key: body.get(key) for key in ("data", "rules", "spec")}
    if body["kind"] == "Service":
        content["spec"] = body["spec"]["ports"]
    return content, body["metadata"].get("labels"), sorted(r["name"] for r in _owners(body))


# Most requests list a type that the application does not have, and few seeds would hit any other.
MATTERS = re.compile(
    r"^/apis?$|/namespaces/[^/]+$|/(configmaps|secrets|deployments|roles|services|endpoints|widgets)"
)
# How often kstale tries a read in all, so that one fault outlasts its retries.
TRIES = {"503": 3, "429": 6, "403": 1, "404": 2, "cut off": 3, "answer lost": 3}


class OneFailure:
    """A fault for ApiProxy. Of the requests that matter, one fails, and so do its retries."""

    def __init__(self, proxy, chance, among):
        self._proxy, self._lock = proxy, threading.Lock()
        self._to_pass, self._way = chance.randrange(among), chance.choice(sorted(TRIES))
        self._tries, self.request = TRIES[self._way], None

    def __call__(self, exchange):
        request = (exchange.command, exchange.path, exchange.headers["Accept"])
        with self._lock:
            if self.request is None and MATTERS.search(exchange.route):
                self._to_pass -= 1
                self.request = request if self._to_pass < 0 else None
            if request != self.request or not self._tries:
                return False
            is_tried_again = exchange.command == "GET" or self._way == "429"
            self._tries = self._tries - 1 if is_tried_again else 0
        if self._way == "answer lost":
            self._proxy.fetch(exchange)
        if self._way.isdecimal():
            exchange.reply(int(self._way), headers={"Retry-After": 0} if self._way == "429" else {})
        else:
            exchange.reset()
        return True


def waits_for_its_first_wave(kstale):
    *_, newest = sorted(kstale.home.glob("state/kstale/*/journal.jsonl"), key=os.path.getmtime)
    records = map(json.loads, newest.read_text().splitlines()[:-1])
    return any(record.get("wave") for record in records)


def delete(kstale, words, api, widget, meanwhile):
    """Run it, and stand in for the operator, which lets the Widget go after `meanwhile`."""
    ended, results = threading.Event(), []

    def run():
        try:
            results.append(kstale(*words))
        finally:
            ended.set()

    def is_held():
        return (api.get(widget) or {"metadata": {}})["metadata"].get("deletionTimestamp")

    threading.Thread(target=run, daemon=True).start()
    eventually(lambda: ended.is_set() or is_held(), timeout=200)
    if is_held():
        if not ended.is_set() and waits_for_its_first_wave(kstale):
            meanwhile()
        finalize(api, widget)
    ended.wait()
    return results[0]


def named_as_lost(result):
    """The objects that the preview names as lost, which comes before any write."""
    _, _, rest = result.out.partition("A restore will not bring back:")
    lines = rest.partition("Will be deleted")[0].splitlines()
    whole = (line for line in lines if ": only " not in line)
    return {label for line in whole for label in re.findall(r"[a-z]+/[\w-]+", line)}


def settle(api, stage, app):
    """Wait for whatever a delete has set off, even one whose answer was lost."""

    def is_going(body):
        owners = {owner["uid"] for owner in _owners(body)}
        there = {uid_of(now) for now in map(api.get, app.objects.values()) if now}
        return "deletionTimestamp" in body["metadata"] or not owners <= there

    def is_quiet():
        now = {key: api.get(body) for key, body in app.objects.items()}
        now["Namespace", stage.name] = api.get(stage.namespace)
        strays = [
            n for (k, n), o in now.items() if k == "Endpoints" and o and not now["Service", n]
        ]
        return not strays and not any(body and is_going(body) for body in now.values())

    eventually(is_quiet, "the cascade to end", timeout=200)


def silent_losses(plane, installed, home, seed):
    chance, api, stage = random.Random(seed), plane.api, Stage(plane.api)
    home.mkdir()
    app, widget = Application(stage, installed, chance), hold_first_wave(stage, installed)
    for _ in range(chance.randrange(3, 9)):
        app.create()
    login = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}}
    named = chance.sample([*app.objects.values()], chance.randrange(3))
    named += chance.choice([[stage.namespace], [widget, login]])
    words = ["delete", "-f", manifest_of(home / "app.yaml", *named), "--yes", "-owide"]
    words += ["--ignore-not-found", *chance.choice([(), ("--backup-secrets",)])]

    def write():
        for _ in range(chance.randrange(5)):
            chance.choice([app.create, app.edit, app.edit, app.replace])()

    with ApiProxy(plane) as proxy:
        kubeconfig = plane.write_kubeconfig(stage.name, namespace=stage.name, server=proxy.url)
        kstale = Kstale(home, kubeconfig)
        proxy.fault = OneFailure(proxy, chance, among=70)
        runs = [delete(kstale, words, api, widget, write)]
        failed, proxy.fault = proxy.fault.request, lambda _: False
        if runs[0].code:
            settle(api, stage, app)
            runs.append(delete(kstale, words, api, widget, lambda: None))
        assert runs[-1].code == 0, (seed, runs[-1].text)
        settle(api, stage, app)

        # A restore that has failed is run again.
        newest_first = [run["run"] for run in kstale.json("history").items]
        proxy.fault = OneFailure(proxy, chance, among=30)
        for run in newest_first:
            code, proxy.fault = kstale("restore", run, "--yes").code, lambda _: False
            if code:
                kstale("restore", run, "--yes")

    lost = set().union(*map(named_as_lost, runs))
    kept = {
        key: body for key, body in app.objects.items() if f"{key[0].lower()}/{key[1]}" not in lost
    }
    now = {key: api.get(body) for key, body in kept.items()}
    differ = [
        key for key, body in now.items() if not body or content_of(body) != content_of(kept[key])
    ]
    if api.get(widget):
        finalize(api, widget)
    if api.get(stage.namespace):
        api.delete(stage.namespace)
    return failed, [(seed, failed, key) for key in differ]


@pytest.mark.timeout(100 * SEEDS)
def test_every_object_is_alive_or_back_or_was_named(plane, tmp_path):
    installed = Installation(plane.api)
    found = in_parallel(
        lambda seed: silent_losses(plane, installed, tmp_path / str(seed), seed),
        range(SEEDS),
        workers=6,
    )
    assert [loss for _, losses in found for loss in losses] == []
    assert sum(failed is not None for failed, _ in found) > SEEDS / 2
