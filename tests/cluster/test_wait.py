"""`wait`, as a pipeline uses it."""

import json
import threading

import pytest
import yaml

from tests.cluster.reports import PATIENT, ending, root
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.products import Product
from tests.sandbox.running import BIN, read_until
from tests.sandbox.servers import ApiProxy
from tests.sandbox.staging import CONTAINERS, allow, name_of
from tests.sandbox.terminal import PseudoTerminal, without_escapes
from tests.sandbox.workloads import (
    fail_pull,
    has_status,
    job_spec,
    kubelet,
    make_crash,
    make_ready,
    pods_of,
    running,
    service,
    workload,
)

JSON = ("-o", "json")


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(leader_election=False) as made:
        yield made


def started(kstale, *words, until="progressing"):
    """A wait that has told of its first reading."""
    child = kstale.start("wait", *words, *JSON)
    read_until(child.stderr, lambda line: until in line)
    return child


def starting(stage, worker, name="web", replicas=1):
    made = workload(stage, name, replicas=replicas, nodeName=name_of(worker))
    has_status(stage.api, made, lambda status: status.get("replicas") == replicas)
    return made


def test_a_manifest_is_done_once_its_pods_are_ready_and_its_job_has_completed(
    kstale, api, stage, worker, tmp_path
):
    job = stage.make(
        "batch/v1", "Job", "migrate", spec=job_spec("migrate", nodeName=name_of(worker))
    )
    bodies = [
        starting(stage, worker, replicas=2),
        service(stage, "web"),
        stage.config_map("a"),
        job,
    ]
    (tmp_path / "app.yaml").write_text(yaml.safe_dump_all(bodies))
    child = started(kstale, "-f", "app.yaml")
    for pod in pods_of(stage, "web", 2):
        make_ready(api, pod)
    read_until(child.stderr, lambda line: "settled     deployment/web" in line)
    assert child.poll() is None
    api.set_status(pods_of(stage, "migrate")[0], phase="Succeeded")
    result = kstale.finish(child)
    assert ending(result) == (0, "settled") and len(result.items) == 4


def test_a_fault_ends_it_at_once_only_if_it_cannot_pass(kstale, api, stage, worker):
    pods = {}
    for name in ("typo", "busy", "crash"):
        starting(stage, worker, name)
        (pods[name],) = pods_of(stage, name)
    fail_pull(api, pods["typo"], "not found")
    fail_pull(api, pods["busy"], "pull QPS exceeded")
    make_crash(api, pods["crash"])
    forever = ("--patience=1h", "--timeout=1h")
    table = kstale("wait", "deploy/typo", "deploy/busy", *forever)
    assert table.code == 1 and "cannot pull the image" in table.out and "describe pod/" in table.out
    assert ending(kstale.json("wait", "deploy/crash", "--patience=1s")) == (1, "failed", "Crashing")
    child = started(kstale, "deploy/busy", "deploy/crash", *forever, until="blocked")
    for name in ("busy", "crash"):
        api.set_status(pods[name], containerStatuses=[])
        make_ready(api, pods[name])
    assert ending(kstale.finish(child)) == (0, "settled")


def test_a_timeout_says_what_was_awaited_and_names_a_stale_controller(plane, kstale, stage, worker):
    starting(stage, worker)
    table = kstale("wait", "deploy/web", "--timeout=1s")
    assert table.code == 1 and table.out.startswith("Timed out") and "0 of 1 Pod ready" in table.out
    with plane.manager_relay.stalled():
        workload(stage, "unseen")
        stale = kstale.json("wait", "deploy/unseen", "--timeout=2s", "--threshold=500ms")
    assert ending(stale)[:2] == (1, "timeout") and stale.items[0]["state"] == "ignored"
    assert "kube-controller-manager" in root(stale.items[0])["message"]


@pytest.mark.parametrize("change", ["TemplateReplaced", "Deleted"])
def test_a_rollback_or_a_delete_meanwhile_is_no_success(kstale, api, stage, worker, change):
    web = starting(stage, worker)
    child = started(kstale, "deploy/web")
    if change == "Deleted":
        api.delete(web)
    else:
        api.patch(web, {"spec": {"template": {"metadata": {"labels": {"version": "old"}}}}})
    assert ending(kstale.finish(child)) == (1, "failed", change)


def test_an_old_ready_never_passes(kstale, api, stage):
    def report(seen, ready_for):
        ready = {"type": "Ready", "status": "True", "observedGeneration": ready_for}
        api.set_status(widget, observedGeneration=seen, conditions=[ready])

    definition = stage.definition(status=True)
    widget, name = stage.custom(definition, "w", spec={"size": 1}), f"{name_of(definition)}/w"
    once = ("wait", name, "--timeout=0", "--threshold=1h")
    assert ending(kstale.json(*once)) == (3, "unknown", "NoStatus")
    report(1, 1)
    api.patch(widget, {"spec": {"size": 2}})
    assert ending(kstale.json(*once))[:2] == (1, "timeout")
    report(2, 1)
    child = started(kstale, name, until="unknown")
    report(2, 2)
    assert ending(kstale.finish(child)) == (0, "settled")
    plain = stage.definition("Rule")
    stage.custom(plain, "r", spec={})
    assert ending(kstale.json("wait", f"{name_of(plain)}/r")) == (0, "settled")


def test_what_may_not_be_read_is_exit_3_and_lists_do_without_a_watch(kstale, api, stage, worker):
    starting(stage, worker)
    blind = stage.user([allow("get list watch", "deployments replicasets", "apps")])
    assert ending(kstale.json("wait", "deploy/web", "--as", blind)) == (3, "unknown", "Unreadable")
    child = started(kstale, "deploy/web", "--as", stage.user([allow("list", "*", "*")]))
    make_ready(api, pods_of(stage, "web")[0])
    assert ending(kstale.finish(child)) == (0, "settled")


def test_many_objects_cost_no_more_requests_than_few(plane, kstale, api, stage):
    def requests_while_waiting(number):
        definition = stage.definition(status=True)
        widgets = [stage.custom(definition, f"w{n}", spec={}) for n in range(number)]
        for each in widgets:
            api.set_status(each, observedGeneration=1, phase="Provisioning")
        with ApiProxy(plane) as proxy:
            child = started(kstale, name_of(definition), "-s", proxy.url)
            before = len(proxy.requests)
            for each in widgets[1:]:
                api.set_status(each, phase="Ready")
            last = f"settled     {definition['spec']['names']['singular']}"
            read_until(child.stderr, lambda line: last in line and f"/w{number - 1}" in line)
            meanwhile = [r for r in proxy.requests[before:] if "watch" not in r.query]
            api.set_status(widgets[0], phase="Ready")
            assert kstale.finish(child).code == 0
        return [each.route for each in meanwhile]

    # What is not watched, such as a Lease, is read again every ten seconds.
    for number in (2, 200):
        assert not [
            route
            for route in requests_while_waiting(number)
            if "widgets" in route or stage.name in route
        ]


def test_it_survives_a_dropped_watch_a_410_and_a_restart(plane, kstale, api, stage, worker):
    faults, lock = ["drop", "gone"], threading.Lock()

    def spoil_the_first_watches(exchange):
        with lock:
            is_due = "watch" in exchange.query and exchange.route.endswith("/pods") and faults
            fault = is_due and faults.pop()
        if fault == "gone":
            status = {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"}
            exchange.reply(200, json.dumps({"type": "ERROR", "object": status}) + "\n")
        elif fault:
            exchange.reset()
        return bool(fault)

    starting(stage, worker)
    with ApiProxy(plane, spoil_the_first_watches) as proxy:
        child = started(kstale, "deploy/web", "-s", proxy.url)
        eventually(lambda: not faults)
        direct = started(kstale, "deploy/web", PATIENT)
        make_ready(api, pods_of(stage, "web")[0])
        assert ending(kstale.finish(child)) == ending(kstale.finish(direct)) == (0, "settled")

    definition = stage.definition(status=True)
    widget = stage.custom(definition, "w", spec={})
    api.set_status(widget, observedGeneration=1, phase="Provisioning")
    child = started(kstale, f"{name_of(definition)}/w", "--patience=0")
    plane.stop_api_server()
    read_until(child.stderr, lambda line: "could not read" in line)
    plane.start_api_server()
    api.set_status(widget, phase="Ready")
    assert ending(kstale.finish(child)) == (0, "settled")


def test_a_terminal_gets_a_live_table(kstale, api, stage, worker):
    made = workload(stage, "web", nodeName=name_of(worker))
    with PseudoTerminal([BIN / "kstale", "wait", "deploy/web"], kstale.env) as terminal:
        terminal.read(until="0 of 1 object settled after")
        with kubelet(stage):
            shown = without_escapes(terminal.read())
        assert terminal.child.wait() == 0
    assert f"deployment/{name_of(made)} in {stage.name} is settled" in shown


def test_a_release_is_waited_for_and_a_failed_one_is_not(plane, kstale, stage, worker, tmp_path):
    product, chart = Product(plane, "kopf", stage.name), tmp_path / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("apiVersion: v2\nname: shop\nversion: 1.0.0\n")
    web = running(stage, "model", worker)
    web = {key: web[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {"name": "web"}}
    (chart / "templates/web.yaml").write_text(yaml.safe_dump(web).replace("model", "web"))
    product.helm("install", "shop", chart)
    with kubelet(stage):
        assert ending(kstale.json("wait", "--release", "shop")) == (0, "settled")
    bad = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "Not_Valid"}}
    hook = bad | {"metadata": bad["metadata"] | {"annotations": {"helm.sh/hook": "pre-upgrade"}}}
    (chart / "templates/hook.yaml").write_text(yaml.safe_dump(hook))
    with pytest.raises(AssertionError):
        product.helm("upgrade", "shop", chart)
    assert ending(kstale.json("wait", "--release", "shop")) == (1, "failed", "ReleaseFailed")
    asked = kstale.json("why", "--release", "shop")
    assert asked.code == 1 and "failed" in kstale.paste(root(asked.items[-1])["fix"][0]).out


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_the_deploy_that_fixes_a_bad_image_is_not_failed_for_it(kstale, api, stage, worker, kind):
    together = {"spec": {"podManagementPolicy": "Parallel"}} if kind == "StatefulSet" else None
    bad = {"container": {"image": "typo"}, "nodeName": name_of(worker), "fields": together}
    web = workload(stage, "web", kind, replicas=2, **bad)
    service(stage, "web")
    for pod in pods_of(stage, "web", 2):
        fail_pull(api, pod)
    api.patch(web, {"spec": {"template": {"spec": {"containers": CONTAINERS}}}})
    child = started(kstale, "all", "--patience=0", PATIENT, until="progressing service/web")

    def report(api, pod):
        if pod["spec"]["containers"][0]["image"] != "typo":
            make_ready(api, pod)

    with kubelet(stage, report):
        assert ending(kstale.finish(child)) == (0, "settled")


def test_a_job_that_is_removed_for_having_completed_has_settled(kstale, api, stage, worker):
    spec = job_spec("migrate", {"ttlSecondsAfterFinished": 0}, nodeName=name_of(worker))
    job = stage.make("batch/v1", "Job", "migrate", spec=spec)
    starting(stage, worker)
    child = started(kstale, "job/migrate", "deploy/web")
    api.set_status(pods_of(stage, "migrate")[0], phase="Succeeded")
    api.wait_gone(job)
    make_ready(api, pods_of(stage, "web")[0])
    assert ending(kstale.finish(child)) == (0, "settled")
