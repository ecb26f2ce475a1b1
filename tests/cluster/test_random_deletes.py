"""A random application is deleted under another writer, and restored. Nothing goes in silence."""

import os
import random

import pytest

from kstale.support.parallel import in_parallel
from tests.cluster.reports import named_in, run_of
from tests.sandbox.held_waves import during_first_wave, finalize, hold_first_wave, manifest_of
from tests.sandbox.operators import RBAC, Installation
from tests.sandbox.running import Kstale
from tests.sandbox.staging import Stage, allow, name_of, owned_by, uid_of

SEEDS = int(os.environ.get("KSTALE_TEST_SEEDS", "6"))


class Application:
    """What its users have made, as they last wrote it."""

    def __init__(self, stage, installed, chance):
        self.stage, self._installed, self._chance = stage, installed, chance
        self.objects, self._made = {}, 0

    def create(self, name=None, kind=None):
        stage, self._made = self.stage, self._made + 1
        makers = {
            "ConfigMap": lambda **f: stage.config_map(data={"n": str(self._made)}, **f),
            "Secret": lambda **f: stage.make("v1", "Secret", **f),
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


def silent_losses(plane, installed, home, seed):
    chance, api, stage = random.Random(seed), plane.api, Stage(plane.api)
    home.mkdir()
    kstale = Kstale(home, plane.write_kubeconfig(stage.name, namespace=stage.name))
    app, widget = Application(stage, installed, chance), hold_first_wave(stage, installed)
    for _ in range(chance.randrange(3, 9)):
        app.create()
    login = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}}
    named = chance.sample([*app.objects.values()], chance.randrange(3))
    named += chance.choice([[stage.namespace], [widget, login]])
    words = ("delete", "-f", manifest_of(home / "app.yaml", *named), "--yes", "-ojson")

    first = kstale.start(*words, *chance.choice([(), ("--strict",)]))
    with during_first_wave(api, widget):
        for _ in range(chance.randrange(1, 6)):
            chance.choice([app.create, app.edit, app.replace])()
    runs = [kstale.finish(first)]
    if runs[0].report["resume"]:
        runs.append(kstale(*words))
    assert runs[-1].code == 0, (seed, runs[-1].text)
    shown = set().union(*(named_in(run, f) for run in runs for f in ("items", "meanwhile")))
    gone = {key for key, body in app.objects.items() if not api.get(body)}

    for run in reversed(runs):
        kstale("restore", run_of(run), "--yes")
    lost = set().union(*(named_in(run, "losses") for run in runs))
    now = {key: api.get(body) for key, body in app.objects.items() if key not in lost}
    differ = {k for k, o in now.items() if not o or content_of(o) != content_of(app.objects[k])}
    finalize(api, widget)
    api.delete(stage.namespace)
    return [(seed, key) for key in differ | (gone - shown)]


@pytest.mark.timeout(100 * SEEDS)
def test_every_object_is_alive_or_back_or_was_named(plane, tmp_path):
    installed = Installation(plane.api)
    found = in_parallel(
        lambda seed: silent_losses(plane, installed, tmp_path / str(seed), seed),
        range(SEEDS),
        workers=6,
    )
    assert [each for losses in found for each in losses] == []
