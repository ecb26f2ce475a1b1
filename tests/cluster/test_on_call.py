"""What changed before an outage, known problems, the gate, and a developer's rights."""

import itertools
import subprocess

import pytest
import yaml

from tests.cluster.reports import PATIENT, root
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.products import Product
from tests.sandbox.running import read_until
from tests.sandbox.staging import name_of, seconds_pass, template, unique
from tests.sandbox.tools import program
from tests.sandbox.workloads import (
    container_status,
    cron_job,
    fail_pull,
    job_spec,
    kubelet,
    make_crash,
    make_fail,
    make_ready,
    pods_of,
    running,
    service,
)

QUICK = ("doctor", "--skip=lag", PATIENT)


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(leader_election=False) as made:
        yield made


@pytest.fixture
def kubectl(plane, stage):
    def run(*words):
        command = [program("kubectl"), "--kubeconfig", plane.kubeconfig, "-n", stage.name, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    return run


@pytest.fixture
def developer(kubectl):
    """A user with Kubernetes' own role `view`, in one namespace."""
    user = unique("dev")
    kubectl("create", "rolebinding", user, "--clusterrole=view", f"--user={user}")
    eventually(lambda: "pods" in kubectl("auth", "can-i", "--list", "--as", user))
    return ("--as", user)


def only_the_tag_2_fails(api, pod):
    (fail_pull if pod["spec"]["containers"][0]["image"].endswith(":2") else make_ready)(api, pod)


def deployment(node, tag):
    containers = [{"name": "main", "image": f"registry.test/web:{tag}"}]
    pods = template("web", nodeName=name_of(node), containers=containers)
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": pods}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": spec,
    }


def test_an_edit_to_a_config_map_is_named_by_doctor_and_why(kstale, api, stage, worker, kubectl):
    stage.config_map("app", data={"URL": "a", "MODE": "b"})
    running(stage, "web", worker, container={"envFrom": [{"configMapRef": {"name": "app"}}]})
    seconds_pass(2)
    kubectl("patch", "configmap/app", "-p", '{"data":{"URL":"hunter2"}}')
    make_crash(api, pods_of(stage, "web")[0])
    doctor, why = kstale.json(*QUICK), kstale.json("why", "deploy/web", PATIENT)
    (change,) = doctor.report["problems"][0]["changes"]
    assert (change["object"]["name"], change["manager"]) == ("app", "kubectl-patch")
    assert change["fields"] == ["data.URL"] and why.items[0]["changes"] == [change]
    assert change["message"] in kstale(*QUICK).out and "hunter2" not in doctor.out + why.out


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_bad_rollout_is_undone_by_the_command_offered(kstale, stage, worker, kubectl, kind):
    running(stage, "web", worker, kind=kind)
    seconds_pass(2)
    with kubelet(stage, only_the_tag_2_fails):
        kubectl("set", "image", f"{kind}/web", "main=registry.test/web:2")
        failed = kstale.json("wait", f"{kind}/web", "--patience=0s", PATIENT)
        (change,) = failed.items[0]["changes"]
        assert (failed.code, change["manager"]) == (1, "kubectl-set")
        assert change["fields"] == ["spec.template.spec.containers[main].image"]
        assert kstale.paste(change["fix"][0]).code == 0
    assert "web:2" not in kubectl("get", f"{kind}/web", "-o", "jsonpath={.spec}")


@pytest.fixture
def chart(plane, stage, worker, tmp_path):
    """Writes a chart's one file, and runs helm."""
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: shop\nversion: 1.0.0\n")

    def deploy(*bodies):
        (tmp_path / "templates/all.yaml").write_text(yaml.safe_dump_all(bodies))
        Product(plane, "kopf", stage.name).helm("upgrade", "--install", "shop", tmp_path)

    return deploy


def test_a_bad_upgrade_is_rolled_back_with_helm(kstale, stage, worker, chart):
    with kubelet(stage, only_the_tag_2_fails):
        chart(deployment(worker, 1))
        assert kstale("wait", "--release=shop", PATIENT).code == 0
        seconds_pass(2)
        chart(deployment(worker, 2))
        failed = kstale.json("wait", "--release=shop", "--patience=0s", PATIENT)
        (command,) = (each for change in failed.items[0]["changes"] for each in change["fix"])
        assert command.startswith("helm rollback shop 1 ") and kstale.paste(command).code == 0
        assert kstale("wait", "--release=shop", PATIENT).code == 0


def test_a_failed_hook_names_its_job_and_its_cause(kstale, stage, worker, chart):
    metadata = {"name": "migrate", "annotations": {"helm.sh/hook": "pre-install"}}
    spec = job_spec("migrate", {"backoffLimit": 0}, nodeName=name_of(worker))
    hook = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
    with kubelet(stage, make_fail), pytest.raises(AssertionError):
        chart(hook, deployment(worker, 1))
    result = kstale.json("wait", "--release=shop")
    (item,) = result.items
    assert (result.code, item["object"]["name"]) == (1, "migrate")
    assert item["causes"][0]["reason"] == "ReleaseFailed" and root(item)["object"]["kind"] == "Pod"
    assert "sh.helm.release" not in kstale("why", "--release=shop").out


def test_a_file_that_was_never_applied_fails(kstale, stage, worker, kubectl, tmp_path):
    def files(tag, mode):
        settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "app"}}
        path = tmp_path / f"{tag}-{mode}.yaml"
        path.write_text(
            yaml.safe_dump_all([deployment(worker, tag), settings | {"data": {"MODE": mode}}])
        )
        return str(path)

    with kubelet(stage):
        kubectl("apply", "-f", files(1, "a"))
        assert kstale("wait", "-f", files(1, "a"), PATIENT).code == 0
    for other in (files(3, "a"), files(1, "b")):
        for command in ("wait", "why"):
            result = kstale.json(command, "-f", other, PATIENT)
            reasons = [root(item)["reason"] for item in result.items if item["causes"]]
            assert (result.code, reasons) == (1, ["NotApplied"])


def test_a_soak_sees_a_restart_that_leaves_the_pod_ready(kstale, api, stage, worker):
    running(stage, "web", worker)
    assert kstale.json("wait", "deploy/web", "--soak=1s", PATIENT).report["waitedSeconds"] >= 1
    child = kstale.start("wait", "deploy/web", "--soak=5m", PATIENT, "-ojson")
    read_until(child.stderr, lambda line: "settled" in line)

    counts = itertools.count(1)

    def restarts_until_it_ends():
        restarted = container_status(ready=True, restartCount=next(counts))
        api.set_status(pods_of(stage, "web")[0], containerStatuses=[restarted])
        return child.poll() is not None

    eventually(restarts_until_it_ends)
    result = kstale.finish(child)
    assert (result.code, root(result.items[0])["reason"]) == (1, "Restarted")


def test_a_known_problem_is_set_aside_by_doctor_alone(
    kstale, api, stage, worker, kubectl, tmp_path
):
    running(stage, "web", worker)
    make_crash(api, pods_of(stage, "web")[0])
    assert kstale(*QUICK).code == 1
    kubectl("annotate", "namespace", stage.name, "kstale/ignore=a preview")
    assert kstale("snapshot", str(tmp_path / "s.tar.gz")).code == 0
    for source in ((), ("--from", str(tmp_path / "s.tar.gz"))):
        result = kstale.json(*QUICK, *source)
        (problem,) = result.report["setAside"]
        assert (result.code, result.report["problems"]) == (0, [])
        assert problem["setAsideFor"] == "kstale/ignore: a preview"
    assert kstale("why", "deploy/web", PATIENT).code == 1


def test_a_developer_gets_exit_0_on_a_healthy_app(kstale, stage, worker, developer):
    stage.make("v1", "Secret", "db")
    uses = {"envFrom": [{"secretRef": {"name": "db"}}]}
    running(stage, "web", worker, container=uses)
    service(stage, "front", "web")
    cron_job(stage, "report", "0 0 1 6 *", suspend=True)
    for words in (("doctor",), ("wait", "deploy/web", "service/front", "cronjob/report")):
        lenient = kstale(*words, *developer, PATIENT, "--ignore-forbidden")
        assert lenient.code == 0, lenient.out
        strict = kstale(*words, *developer, PATIENT)
        about_rights = [line for line in strict.out.splitlines() if "may not" in line]
        assert strict.code in (0, 3) and len(about_rights) == (strict.code == 3), strict.out
        assert all("--ignore-forbidden" in line for line in about_rights)
        assert "kubectl" not in strict.out and "3 of 3" not in strict.out * (strict.code == 3)


def test_a_developer_can_run_every_command_that_is_advised(
    kstale, stage, worker, kubectl, developer
):
    running(stage, "web", worker)
    service(stage, "front", "wbe")
    seconds_pass(2)
    with kubelet(stage, only_the_tag_2_fails):
        kubectl("set", "image", "deploy/web", "main=registry.test/web:2")
        assert kstale("wait", "deploy/web", "--patience=0s", PATIENT).code == 1
    for words in (
        ("doctor",),
        ("why", "deploy/web", "service/front"),
        ("wait", "deploy/web", "--timeout=0"),
    ):
        result = kstale(*words, *developer, PATIENT)
        commands = [line for line in result.out.splitlines() if line.startswith("  k")]
        assert result.code == 1 and (commands or "You may not" in result.out)
        assert not any("rollout undo" in command or " edit " in command for command in commands)
        assert not any("orbidden" in kstale.paste(command).err for command in commands)
