"""The faults that the manual shows, staged on a real control plane and run in a terminal."""

import shlex
import shutil

from tests.sandbox.broken import EXAMPLE, blocked_deployment, stuck_namespace
from tests.sandbox.fleet import fleet_kubeconfig
from tests.sandbox.informers import Controllers
from tests.sandbox.operators import Installation
from tests.sandbox.plane import ControlPlane
from tests.sandbox.pod_runner import running_pods, set_phase
from tests.sandbox.processes import eventually, free_port
from tests.sandbox.products import Product
from tests.sandbox.running import BIN, Kstale, environment
from tests.sandbox.shop import Shop, empty
from tests.sandbox.staging import Stage, name_of, owned_by, seconds_pass, timestamp
from tests.sandbox.stores import Stores
from tests.sandbox.terminal import PseudoTerminal
from tests.sandbox.workloads import (
    fail_pull,
    has_status,
    make_crash,
    pods_in,
    pods_of,
    running,
    workload,
)

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class Recorder:
    def __init__(self, plane):
        self._home = plane.folder
        self.env = environment(plane.folder, plane.kubeconfig) | {"NO_COLOR": "1"}
        del self.env["XDG_STATE_HOME"]
        self.transcripts = {}

    def __call__(self, name, line, *, code, answer=None, env=None):
        with PseudoTerminal(
            [BIN / "kstale", *shlex.split(line)], self.env | (env or {})
        ) as terminal:
            if answer:
                terminal.read(until="[y/N] ")
                terminal.type(f"{answer}\n")
            screen = "\n".join(each.rstrip() for each in terminal.screen()).strip("\n")
            assert terminal.child.wait() == code, screen
        self.transcripts[name] = f"$ kstale {line}\n{screen}".replace(str(self._home), "~")

    def newest_run(self):
        return max(each.name for each in (self._home / ".local/state/kstale").iterdir())


def held_watch(plane, record):
    with plane.scheduler(leader_election=True), Shop(Stage(plane.api, "shop")) as shop:
        record("healthy", "lag", code=0)
        with shop.with_unseen_pods(plane):
            record("lag", "lag", code=1)


def incident(plane, record):
    """An edit that breaks an app, a blind controller-manager, and a preview that broke long ago."""
    api = plane.api
    payments, shop, previews = (Stage(api, name) for name in ("payments", "web", "previews"))
    node, settings = payments.node(), payments.config_map("ledger", data={"DB_HOST": "db"})
    reads_it = {"envFrom": [{"configMapRef": {"name": "ledger"}}]}
    broken = [
        running(payments, "ledger", node, container=reads_it),
        running(previews, "pr-41", node),
    ]
    running(shop, "front", node, replicas=2)
    seconds_pass(2)
    api.patch(settings, {"data": {"DB_HOST": "bd"}}, "?fieldManager=kubectl-edit")
    make_crash(api, pods_of(payments, "ledger")[0])
    make_crash(api, preview := pods_of(previews, "pr-41")[0])
    unready = {"type": "Ready", "status": "False", "lastTransitionTime": timestamp(30 * 86400)}
    api.set_status(preview, conditions=[unready])
    for made in broken:
        has_status(api, made, lambda status: not status.get("readyReplicas"))
    record("changed", "why deploy/ledger -n payments", code=1)
    with plane.manager_watches.holding("pods"):
        seconds_pass(1)
        api.delete(pods_of(shop, "front", 2)[0], gracePeriodSeconds=0)
        record("doctor", "doctor -A", code=1)
    for stage in (payments, shop, previews):
        empty(stage)
    api.delete(node)


def stale_operator(plane, record):
    stage = Stage(plane.api, "market")
    with running_pods(stage), Stores(plane, stage, "store-operator") as operator:
        operator.await_count(operator.store("a", replicas=2), 2)
        operator.blind.add("deployments")
        seconds_pass(1)
        for pod in pods_in(plane.api, stage.name):
            set_phase(plane.api, pod, is_ready=False)
        kstale = Kstale(plane.folder, plane.kubeconfig)
        eventually(lambda: kstale("lag").code == 1, "the miss to be seen", timeout=120)
        record("operator", "lag", code=1)


def stalled_cache(plane, record):
    stage = Stage(plane.api, "batch")
    with plane.watch_caches["/pods"].stalled():
        stage.pod("worker", spec={"nodeName": "worker-1"})
        record("watch-cache", "lag", code=1)
    empty(stage)


def blocked_rollout(plane, record):
    stage = Stage(plane.api, "orders")
    blocked_deployment(stage)
    record("why", "why deploy/api -n orders", code=1)
    record("snapshot", "snapshot incident.tar.gz -A", code=0)

    contexts = {
        "prod-eu": {"namespace": "orders"},
        "prod-us": {},
        "staging": {"server": f"https://127.0.0.1:{free_port()}"},
    }
    record.env["KUBECONFIG"] = str(fleet_kubeconfig(plane, contexts))
    record("fleet", "doctor --all-contexts --skip lag", code=1)
    record.env["KUBECONFIG"] = str(plane.kubeconfig)


def outage(plane, record):
    stage = Stage(plane.api, "store-front")
    node, needs = stage.node(), {"envFrom": [{"secretRef": {"name": "db-login"}}]}
    running(stage, "web", node, replicas=3)
    for name in ("cart", "checkout"):
        made = workload(stage, name, container=needs, nodeName=name_of(node))
        has_status(plane.api, made, lambda status: status.get("replicas"))
    record("why-several", "why deploy -n store-front", code=1)
    empty(stage)

    typo = {"image": "registry.example.com/web:v2.1O"}
    made = workload(stage, "web", container=typo, nodeName=name_of(node))
    fail_pull(plane.api, pods_of(stage, "web")[0], "manifest unknown")
    has_status(plane.api, made, lambda status: status.get("replicas"))
    record("wait", "wait deploy/web -n store-front", code=1, env={"TERM": "dumb"})
    empty(stage)


def ownership(plane, record):
    api, stage = plane.api, Stage(plane.api, "shop")
    web = stage.workload("Deployment", "web", replicas=2)
    for pod in stage.pods(2):
        api.set_status(pod, **READY)
    eventually(lambda: api.get(web)["status"].get("readyReplicas") == 2)
    record("tree", "owners tree deploy/web -n shop", code=0)
    columns = "NAME:.object.name,STATUS:.status,OWNS:.children[*].object.name"
    record("columns", f"owners tree deploy -n shop -o 'custom-columns={columns}'", code=0)

    old = stage.config_map("settings", owners=[owned_by(web, apiVersion="extensions/v1beta1")])
    record("check", "owners check -n shop", code=1)
    api.delete(old)


def undoing(plane, record):
    record("delete", "delete deploy/web -n shop", code=0, answer="y")
    record("history", "history", code=0)
    record("restore", f"restore {record.newest_run()[:15]}", code=0, answer="y")


def stuck_deletions(plane, record):
    api, stage = plane.api, Stage(plane.api, "store")
    volume, claim = stage.bound_volume()
    pod = stage.pod("db-0", stage.node(ready=False), claim)
    for body in (pod, claim, volume):
        api.delete(body)
    due = api.get(pod)["metadata"]["deletionTimestamp"]
    eventually(lambda: timestamp(ago=2) > due)
    record("volume", f"finalizers pv/{name_of(volume)}", code=1)

    stuck_namespace(api, "legacy")
    record("namespace", "finalizers ns/legacy", code=1)
    # A younger deletion makes the repair wait for a sign of life, and say so.
    seconds_pass(16)
    record("repair", "finalizers ns/legacy --patch", code=0, answer="y")


def leaderless_operator(plane, record):
    operator = Installation(plane.api, group="billing.test", name="billing", account="billing")
    operator.key = "billing.test/clean-up"
    operator.lease(age=3 * 3600, name="billing-leader")
    operator.stuck(operator.home, "invoice")
    record("controllers", f"controllers {operator.type}", code=1)


def teardown(plane, record):
    with Product(plane, "kopf", "acme") as product:
        product.apply(plane.folder / "acme.yaml")
        record("links", "owners tree deploy/acme -n acme --links", code=0)
        record("risks", "delete deploy/acme -n acme --dry-run", code=0)
        record("teardown", "delete -f acme.yaml", code=0, answer="y")


def route_syncs(plane, record):
    def counting(controllers):
        return any(controllers.values("route_controller_route_sync_total"))

    with Controllers(plane, "-routes=periodic", ready=counting) as controllers:
        record("routes", f"routes --metrics-url {controllers.url} --window 10s", code=0)


def example_snapshot(plane, record):
    shutil.copytree(EXAMPLE.parent, plane.folder / "examples")
    record("example", f"finalizers ns/legacy --from examples/{EXAMPLE.name}", code=1)


# Each finds what those before it have left.
_SCENES = (
    stalled_cache,
    blocked_rollout,
    outage,
    ownership,
    undoing,
    stuck_deletions,
    teardown,
    leaderless_operator,
    route_syncs,
    example_snapshot,
)


def record_all():
    """What each command printed, by the name that the manual asks for."""
    with ControlPlane(holdable=True) as plane:
        alone = Recorder(plane)
        held_watch(plane, alone)
        incident(plane, alone)
        stale_operator(plane, alone)
    with ControlPlane(stallable=["/pods"]) as plane:
        record = Recorder(plane)
        for scene in _SCENES:
            scene(plane, record)
    return alone.transcripts | record.transcripts
