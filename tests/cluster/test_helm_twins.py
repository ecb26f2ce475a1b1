"""Where kstale stands in for Helm, a real `helm uninstall` of a twin release is the oracle."""

import subprocess

import pytest
import yaml

from tests.cluster.reports import risks
from tests.sandbox.staging import Stage, name_of
from tests.sandbox.tools import program

POLICY = "helm.sh/resource-policy"


def config_map(name, policy=None):
    annotations = {} if policy is None else {POLICY: policy}
    metadata = {"name": name, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


TEMPLATES = [
    *map(yaml.safe_dump, [config_map("plain"), config_map("taken-over")]),
    *(yaml.safe_dump(config_map(f"policy-{n}", p)) for n, p in enumerate(["keep", "delete", ""])),
    yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [config_map("item", "keep")]}),
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: first}\nmetadata: {name: twice}\n",
]


@pytest.mark.parametrize("helm", ["helm", "helm3"])
def test_the_preview_takes_what_helm_takes(plane, kstale, api, stage, tmp_path, helm):
    def run(*words, namespace):
        command = [program(helm), *words, "-n", namespace, "--kubeconfig", plane.kubeconfig]
        done = subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def names_in(place):
        listed = api.call("GET", f"/api/v1/namespaces/{place.name}/configmaps")["items"]
        return set(map(name_of, listed)) - {"kube-root-ca.crt"}

    chart, twin = tmp_path / "chart", Stage(api)
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")
    (chart / "templates/all.yaml").write_text("---\n".join(TEMPLATES))
    for place in (stage, twin):
        run("install", "app", chart, namespace=place.name)
        claim = "meta.helm.sh/release-name=other"
        plane.kubectl("-n", place.name, "annotate", "--overwrite", "cm/taken-over", claim)
    installed = names_in(twin)
    run("uninstall", "app", namespace=twin.name)
    taken = installed - names_in(twin)

    preview = kstale.json("delete", "--release", "app", "--dry-run")
    foreseen = {item["object"]["name"] for item in preview.items}
    assert preview.code == 0 and {"plain", "item", "twice"} <= taken
    # A later Helm keeps this one, so kstale leaves it alone and says so.
    assert taken - foreseen == {"taken-over"} and foreseen <= taken
    assert risks(preview) == {("TakenOver", "ConfigMap", "taken-over")}
