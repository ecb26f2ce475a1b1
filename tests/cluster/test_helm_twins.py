"""Where kstale stands in for Helm, a real `helm uninstall` of a twin release is the oracle."""

import subprocess

import pytest
import yaml

from tests.cluster.reports import named_in, results, risks, run_of
from tests.sandbox.held_waves import during_first_wave
from tests.sandbox.operators import Installation
from tests.sandbox.running import BIN
from tests.sandbox.staging import Stage, allow, name_of
from tests.sandbox.terminal import PseudoTerminal, without_escapes
from tests.sandbox.tools import program

POLICY = "helm.sh/resource-policy"


def config_map(name, policy=None):
    annotations = {} if policy is None else {POLICY: policy}
    metadata = {"name": name, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


MANAGED_BY, RELEASE = "app.kubernetes.io/managed-by", "meta.helm.sh/release-"
DISOWNING = {
    "taken-over": {"annotations": {f"{RELEASE}name": "other"}},
    "moved": {"annotations": {f"{RELEASE}namespace": "other"}},
    "unmarked": {"annotations": {f"{RELEASE}name": None, f"{RELEASE}namespace": None}},
    "relabelled": {"labels": {MANAGED_BY: "argocd"}},
    "unlabelled": {"labels": {MANAGED_BY: None}},
}
TEMPLATES = [
    *(yaml.safe_dump(config_map(name)) for name in ("plain", *DISOWNING)),
    *(yaml.safe_dump(config_map(f"policy-{n}", p)) for n, p in enumerate(["keep", "delete", ""])),
    yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [config_map("item", "keep")]}),
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: first}\nmetadata: {name: twice}\n",
]
LOGIN = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "data": {"a": "Yg=="}}


class Helm:
    """A real Helm, and the release app of one chart."""

    def __init__(self, plane, folder, *templates, version="helm4.3", driver="secret"):
        self._command = [program(version), "--kubeconfig", plane.kubeconfig]
        self._environment = {"HOME": str(folder), "HELM_DRIVER": driver}
        self._chart = folder / "chart"
        (self._chart / "templates").mkdir(parents=True)
        (self._chart / "Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")
        texts = (each if isinstance(each, str) else yaml.safe_dump(each) for each in templates)
        (self._chart / "templates/all.yaml").write_text("---\n".join(texts))

    def __call__(self, verb, stage, *flags):
        chart = [self._chart] if verb in ("install", "upgrade") else []
        command = [*self._command, verb, "app", *chart, "-n", stage.name, *flags]
        done = subprocess.run(command, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("version", ["helm4.3", "helm", "helm3"])
def test_the_preview_takes_what_every_helm_takes(plane, kstale, api, stage, tmp_path, version):
    def names_in(place):
        listed = api.call("GET", f"/api/v1/namespaces/{place.name}/configmaps")["items"]
        return set(map(name_of, listed)) - {"kube-root-ca.crt"}

    helm, twin = Helm(plane, tmp_path, *TEMPLATES, version=version), Stage(api)
    for place in (stage, twin):
        helm("install", place)
        for name, change in DISOWNING.items():
            target = config_map(name)
            target["metadata"]["namespace"] = place.name
            api.patch(target, {"metadata": change})
    installed = names_in(twin)
    helm("uninstall", twin)
    taken = installed - names_in(twin)

    preview = kstale.json("delete", "--release", "app", "--dry-run")
    foreseen = {item["object"]["name"] for item in preview.items}
    assert (preview.code, foreseen) == (0, {"plain", "item", "twice"})
    assert taken == foreseen | (set() if version == "helm4.3" else DISOWNING.keys())
    assert risks(preview) == {("TakenOver", "ConfigMap", name) for name in DISOWNING}


@pytest.fixture
def product(plane, api, tmp_path):
    """A release of an operator and its CRD, and two other teams' objects that it holds."""
    installed = Installation(api)
    parts = [installed.definition, installed.account, installed.deployment]
    templates = [
        {key: each[key] for key in ("apiVersion", "kind", "spec") if key in each}
        | {"metadata": {"name": name_of(each)}}
        for each in parts
    ]
    fillers = [config_map(f"settings-{number}") for number in range(3)]
    installed.helm = Helm(plane, tmp_path, *templates, LOGIN, *fillers)
    installed.helm("install", installed.home, "--take-ownership")
    installed.databases = [
        Stage(api).custom(installed.definition, name, finalizers=[installed.key])
        for name in ("orders", "users")
    ]
    installed.words = ("delete", "--release", "app", "-n", installed.home.name)
    return installed


@pytest.mark.parametrize("change", ["relabelled", "unmarked"])
def test_a_crd_that_helm_would_keep_keeps_its_users_objects(kstale, api, product, change):
    api.patch(product.definition, {"metadata": DISOWNING[change]})
    strict = kstale.json(*product.words, "--yes", "--strict", "--backup-secrets")
    assert strict.code == 1 and ("TakenOver", "CustomResourceDefinition", product.type) in risks(
        strict
    )
    result = kstale(*product.words, "--yes")
    assert result.code == 0 and "An older Helm deletes it, and 2 objects with it" in result.out
    product.helm("uninstall", product.home)
    assert not any(map(api.is_deleting, [product.definition, *product.databases]))


def test_a_crd_that_is_disowned_during_the_prompt_keeps_them_too(kstale, api, product):
    change = {"metadata": DISOWNING["relabelled"]}
    result = kstale.at_the_prompt(lambda _: api.patch(product.definition, change), *product.words)
    assert result.code == 1 and "argocd" in result.out
    assert not any(map(api.is_deleting, product.databases))


def test_the_worst_stands_directly_above_the_question(kstale, api, product):
    with PseudoTerminal([BIN / "kstale", *product.words], kstale.env) as terminal:
        lines = without_escapes(terminal.read("[y/N]")).split("\r\n")
        terminal.type("y\n")
        with during_first_wave(api, product.databases[0]):
            api.patch(product.databases[1], {"metadata": {"finalizers": None}})
        assert "What had to go first is gone" in terminal.read()
    assert len(lines) > 24
    last = " ".join(" ".join(lines[-14:]).split())
    for database in product.databases:
        assert f"{name_of(database)} in {database['metadata']['namespace']}" in last
    assert "cannot undo" in last and "Helm's record of the release app and secret/login" in last


def test_helms_part_is_named_or_saved_and_the_release_comes_back(
    plane, kstale, api, stage, tmp_path
):
    helm = Helm(plane, tmp_path, LOGIN, config_map("settings"))
    helm("install", stage)
    helm("upgrade", stage)
    records = {("Secret", f"sh.helm.release.v1.app.v{number}") for number in (1, 2)}
    preview = kstale.json("delete", "--release", "app", "--dry-run")
    assert named_in(preview, "losses") == {("Secret", "login"), *records}
    prepared = kstale.json("delete", "--release", "app", "--backup-secrets", "--strict", "--yes")
    assert (prepared.code, prepared.report["result"], prepared.report["saved"]) == (
        0,
        "prepared",
        4,
    )
    helm("uninstall", stage)
    assert set(results(kstale.json("restore", run_of(prepared), "--yes")).values()) == {"restored"}
    helm("rollback", stage, "1")
    assert (
        api.call("GET", f"/api/v1/namespaces/{stage.name}/secrets/login")["data"] == LOGIN["data"]
    )


def test_the_config_map_driver_needs_no_right_to_secrets(plane, kstale, stage, tmp_path):
    Helm(plane, tmp_path, config_map("settings"), driver="configmap")("install", stage)
    user = ("--as", stage.user([allow("get list watch", "configmaps")]))
    assert kstale("wait", "--release", "app", *user).code == 0
    absent = kstale("delete", "--release", "other", "--ignore-not-found", "--dry-run", *user)
    assert absent.code == 3 and "cannot read Helm's records" in absent.err


def test_the_config_map_drivers_record_is_saved_only_with_the_secrets(
    plane, kstale, stage, tmp_path
):
    Helm(plane, tmp_path, LOGIN, config_map("settings"), driver="configmap")("install", stage)
    words, record = ("delete", "--release", "app", "--yes"), "sh.helm.release.v1.app.v1"
    assert ("ConfigMap", record) in named_in(kstale.json(*words), "losses")
    assert not any(kstale.home.glob(f"state/kstale/*/*{record}*"))
    assert kstale.json(*words, "--backup-secrets").report["losses"] == []
    assert any(kstale.home.glob(f"state/kstale/*/*{record}*"))


def test_a_disowned_object_that_goes_with_its_crd_is_not_said_to_be_kept(
    plane, kstale, api, stage, tmp_path
):
    definition = stage.definition()
    widget = stage.custom(definition, "db")
    templates = [
        {key: each[key] for key in ("apiVersion", "kind", "spec") if key in each}
        | {"metadata": {"name": name_of(each)}}
        for each in (definition, widget)
    ]
    Helm(plane, tmp_path, *templates)("install", stage, "--take-ownership")
    api.patch(widget, {"metadata": DISOWNING["relabelled"]})
    preview = kstale.json("delete", "--release", "app", "--dry-run")
    assert "db" in {item["object"]["name"] for item in preview.items} and not risks(preview)

    api.patch(definition, {"metadata": DISOWNING["relabelled"]})
    nothing = kstale("delete", "--release", "app", "--strict", "--yes")
    assert nothing.code == 1 and "no object is still marked" in nothing.out
