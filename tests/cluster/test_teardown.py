"""Taking real operators down, with kubectl and Helm, and with kstale."""

import functools

import pytest

from tests.cluster.reports import all_risks, risks, root, waves
from tests.sandbox.faults import ADMISSION
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.products import PASSWORD, Product
from tests.sandbox.staging import Stage, allow

BOTH = pytest.mark.parametrize("product", ["kopf", "controller-runtime"], indirect=True)


@pytest.fixture(scope="module")
def plane():
    """These leave stranded objects behind."""
    with ControlPlane(leader_election=False) as running:
        yield running


@pytest.fixture
def product(request, plane):
    with Product(plane, getattr(request, "param", "controller-runtime")) as made:
        yield made


@pytest.fixture
def manifest(product, tmp_path):
    product.apply(tmp_path / "operator.yaml")
    return tmp_path / "operator.yaml"


def assert_stranded(api, product):
    api.wait_gone(product.deployment, product.secret)
    api.wait_deleting(*product.widgets)
    eventually(lambda: not api.call("GET", f"/api/v1/namespaces/{product.name}/pods")["items"])
    assert len(product.leaked) == 2 and all(map(api.get, product.widgets))


def test_kubectl_strands_the_resources(plane, api, product, manifest):
    with pytest.raises(RuntimeError, match="timed out"):
        plane.kubectl("delete", "-f", manifest, "--timeout=8s")
    assert_stranded(api, product)


def test_helm_strands_them_too(api, product, tmp_path):
    product.install_chart(tmp_path / "chart")
    product.helm("uninstall", product.name)
    assert_stranded(api, product)


@BOTH
def test_a_manifest_goes_in_waves_and_every_clean_up_runs(kstale, api, product, manifest):
    preview = kstale.json("delete", "-f", manifest, "--dry-run")
    assert (preview.code, risks(preview)) == (0, set()), preview.out
    assert all_risks(preview) == {("ExternalUnknown", "Widget", name) for name in "ab"}
    assert waves(preview) == [
        ["Widget"],
        ["ClusterRole", "ClusterRoleBinding", "Deployment", "Secret", "ServiceAccount"],
        ["CustomResourceDefinition", "Namespace"],
    ]
    widget = next(item for item in preview.items if item["object"]["kind"] == "Widget")
    assert (widget["outcome"], widget["clears"], widget["step"]) == ("blocked", True, 1)
    result = kstale("delete", "-f", manifest, "--yes")
    assert result.code == 0 and "waits for its running controller" in result.out, result.text
    assert "hang" not in result.out and PASSWORD not in result.text
    assert not any(map(api.get, [product.namespace, product.definition, *product.parts]))
    assert product.leaked == []


@BOTH
def test_a_release_is_made_ready_for_helm(kstale, api, product, tmp_path):
    kept = {"name": "kept", "annotations": {"helm.sh/resource-policy": "keep"}}
    kept = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": kept | {"namespace": product.name}}
    product.install_chart(tmp_path / "chart", kept)
    result = kstale.json("delete", "--release", product.name, "-n", product.name, "--yes", "-v")
    assert (result.code, result.report["result"], waves(result)) == (0, "prepared", [["Widget"]])
    names = {item["object"]["name"] for item in result.items}
    assert "login" in names and "kept" not in names
    assert all(map(api.get, product.parts)) and product.leaked == []
    stored = "".join(path.read_text() for path in kstale.home.glob("state/kstale/*/*"))
    assert PASSWORD not in result.text + stored
    again = kstale("delete", "--release", product.name, "-n", product.name, "--yes")
    assert again.code == 0 and result.report["next"] in again.out
    assert kstale.paste(result.report["next"]).code == 0
    api.wait_gone(*product.parts)
    assert api.get(kept)
    gone = ("delete", "--release", product.name, "-n", product.name, "--yes")
    assert (kstale(*gone).code, kstale(*gone, "--ignore-not-found").code) == (3, 0)


def test_a_namespace_with_both_has_waves_inside_it(kstale, api, stage, product, manifest):
    target = ("delete", f"ns/{product.name}")
    hasty = kstale.json(*target, "--dry-run", "--no-wait")
    rules = [allow("list", "*", "*"), allow("get delete", "namespaces")]
    limited = kstale.json(*target, "--dry-run", "--as", stage.user(rules, everywhere=True))
    for preview in (hasty, limited):
        assert (preview.code, waves(preview)) == (0, [["Namespace"]]), preview.text
        assert risks(preview) == {("WillHang", "Widget", "a"), ("WillHang", "Widget", "b")}
    result = kstale.json(*target, "--yes")
    assert (result.code, waves(result), risks(result)) == (0, [["Widget"], ["Namespace"]], set())
    assert product.leaked == [] and not api.get(product.namespace)


def test_a_wave_that_does_not_finish_stops_the_rest_and_a_second_run_goes_on(
    kstale, api, product, manifest
):
    stuck, done = product.widgets
    api.patch(stuck, {"spec": {"protected": True}})
    first = kstale.json("delete", "-f", manifest, "--yes", "--timeout=12s")
    assert (first.code, first.report["result"]) == (1, "stopped")
    (left,) = first.report["remaining"]
    assert "deletion protection is enabled" in root(left)["message"]
    assert not api.get(done) and not any(map(api.is_deleting, [*product.parts, product.namespace]))
    api.patch(stuck, {"spec": {"protected": None}})
    second = kstale("delete", "-f", manifest, "--yes")
    assert second.code == 0, second.text
    assert product.leaked == [] and not api.get(product.namespace)


def test_resources_that_are_not_part_of_the_delete_lose_their_controller(
    kstale, api, product, manifest
):
    name, lost = (
        product.name,
        {("ControllerLost", "Widget", "a"), ("ControllerLost", "Widget", "b")},
    )
    for target in (
        f"deploy/{name}",
        f"clusterrolebinding/{name}",
        f"clusterrole/{name}",
        f"sa/{name}",
    ):
        preview = kstale.json("delete", target, "-n", name, "--dry-run")
        assert lost <= risks(preview) and len(preview.report["waves"]) == 1, target
    replaced = kstale.json("delete", "pods", "--all", "-n", name, "--dry-run", "--strict")
    assert (replaced.code, len(replaced.items)) == (0, 1)
    secret = kstale.json("delete", "secret/login", "-n", name, "--dry-run")
    assert risks(secret) == {("InUse", "Widget", "a"), ("InUse", "Widget", "b")}
    tree = kstale("owners", "tree", f"deploy/{name}", "-n", name, "--links").out
    assert f"finalizes widget.{product.group}/a" in tree

    strict = kstale.json("delete", f"deploy/{name}", "-n", name, "--strict", "--yes")
    assert (strict.code, strict.report["result"]) == (1, "refused")
    assert not api.is_deleting(product.deployment)
    assert kstale.paste(strict.report["risks"][0]["fix"][0] + " --yes").code == 0
    assert kstale("delete", f"deploy/{name}", "-n", name, "--strict", "--yes").code == 0
    assert product.leaked == []


def test_a_resource_that_comes_back_keeps_its_operator_in_place(kstale, api, product, manifest):
    api.patch(product.widgets[0], {"spec": {"secretRef": None}})
    api.patch(product.widgets[1], {"spec": {"protected": True}})
    run = kstale.start("delete", "-f", manifest, "--yes", "-ojson")
    api.wait_gone(product.widgets[0])
    api.create(product.widgets[0])
    api.patch(product.widgets[1], {"spec": {"protected": None}})
    result = kstale.finish(run)
    assert result.code == 1 and "made it again" in result.report["errors"][0]
    assert api.get(product.deployment)


def test_a_pre_delete_hook_that_would_run_too_late_is_a_risk(kstale, api, product, tmp_path):
    metadata = {"name": "backup", "annotations": {"helm.sh/hook": "pre-delete"}}
    product.install_chart(
        tmp_path / "chart", {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    )
    release = ("delete", "--release", product.name, "-n", product.name)
    result = kstale.json(*release, "--strict", "--yes")
    assert (result.code, risks(result)) == (1, {("HookTooLate", "ConfigMap", "backup")})
    assert not any(map(api.is_deleting, product.widgets))


def test_a_protected_resource_refuses_the_whole_delete(plane, kstale, api, product, manifest):
    rule = {"apiGroups": [product.group], "apiVersions": ["*"], "resources": ["widgets"]}
    spec = {
        "matchConstraints": {"resourceRules": [rule | {"operations": ["DELETE"]}]},
        "validations": [{"expression": "oldObject.metadata.name != 'a'", "message": "keep a"}],
    }
    make = functools.partial(Stage(api).cluster_object, ADMISSION, name=product.name)
    make("ValidatingAdmissionPolicy", spec=spec)
    binding = {"policyName": product.name, "validationActions": ["Deny"]}
    make("ValidatingAdmissionPolicyBinding", spec=binding)
    eventually(lambda: kstale("delete", f"ns/{product.name}", "--dry-run").code == 1)
    result = kstale("delete", f"ns/{product.name}", "--yes")
    assert result.code == 1 and "keep a" in result.text
    assert not any(map(api.is_deleting, [product.namespace, *product.widgets]))


def test_a_password_that_looks_like_a_name_is_never_requested(kstale, api, product, manifest):
    api.patch(product.widgets[0], {"spec": {"clientSecret": "plain-value"}})
    result = kstale("delete", f"{product.type}/a", "-n", product.name, "--dry-run", "-v")
    assert result.code == 0 and "plain-value" not in result.text
