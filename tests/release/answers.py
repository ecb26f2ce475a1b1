"""Every command on a staged cluster, reduced to what a script can depend on."""

import json
import re
from pathlib import Path

from tests.sandbox.broken import blocked_deployment
from tests.sandbox.held_waves import manifest_of
from tests.sandbox.informers import Controllers
from tests.sandbox.operators import Installation
from tests.sandbox.processes import eventually
from tests.sandbox.running import Kstale
from tests.sandbox.staging import HOLD, Stage, allow, owned_by

COMMANDS = [
    "doctor",
    "lag",
    "routes",
    "finalizers",
    "owners tree",
    "owners check",
    "delete",
    "why",
    "wait",
    "controllers",
    "history",
    "restore",
    "snapshot",
    "completion",
    "version",
]
# Scripts branch on the values of these fields, so the values are kept as well as the types.
_ENUMERATED = {
    "action",
    "apiVersion",
    "cascade",
    "check",
    "consequence",
    "eventually",
    "evidence",
    "kind",
    "link",
    "mode",
    "outcome",
    "reason",
    "result",
    "state",
    "status",
}
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}


def fields_of(document):
    """For each path in a JSON document, the types found there and any enumerated values."""
    found = {}
    pending = [("", document)]
    while pending:
        path, value = pending.pop()
        field = found.setdefault(path, set())
        field.add(_TYPES.get(type(value), "number"))
        if isinstance(value, str) and path.rpartition(".")[2] in _ENUMERATED:
            field.add(f"={value}")
        elif isinstance(value, dict):
            pending += [(f"{path}.{key}", item) for key, item in value.items()]
        elif isinstance(value, list):
            pending += [(f"{path}[]", item) for item in value]
    return {path: sorted(field) for path, field in sorted(found.items()) if path}


class Recorder:
    def __init__(self, kstale, program):
        self._kstale, self._program = kstale, program
        self.answers = {}

    def run(self, *words):
        return self._kstale(*words, command=self._program and [self._program])

    def ask(self, title, line, *more):
        result = self.run(*line.split(), *more)
        answer = self.answers[title] = {"exit": result.code}
        if "-ojson" in line.split() and result.out:
            answer["fields"] = fields_of(json.loads(result.out))
        elif "-oprometheus" in line:
            answer["words"] = sorted(set(re.findall(r"^kstale_\w+|\w+(?==\")", result.out, re.M)))
        elif "-oname" in line or "-ojsonpath" in line or not result.out:
            answer["stdout"] = result.out

    def ask_for_flags(self, command):
        page = self.run(*command.split(), "--help").out
        usages = re.findall(r"^  (-\S+(?: \S+)*)", page, re.MULTILINE)
        words = {word for usage in usages for word in re.split(r"[ ,|]+", usage)}
        # What is left of a usage line without its placeholders: flags and the values they take.
        kept = sorted(word for word in words if re.fullmatch(r"-\w|(--)?[a-z][a-z-]+", word))
        self.answers[f"flags of {command}"] = {"exit": 0, "words": kept}


def record(plane, home, program=None):
    """The answers of a kstale program, or of this one. The plane must have no leader election."""
    stage = Stage(plane.api, "released")
    kubeconfig = plane.write_kubeconfig("released", namespace=stage.name)
    recorder = Recorder(Kstale(home, kubeconfig), program)
    for command in COMMANDS:
        recorder.ask_for_flags(command)
    recorder.ask("version", "version -ojson")
    recorder.ask("unknown flag", "doctor --no-such-flag")
    recorder.ask("unknown type", "owners tree nonsense/x -ojson")
    recorder.ask("no such object", "finalizers cm/absent -ojson")
    for scene in (_lag, _routes, _owners, _finalizers, _delete):
        scene(plane, stage, recorder.ask)
    # 15c63a5 has none of these commands.
    for scene in (_why, _controllers, _undoing, _elsewhere):
        scene(plane, stage, recorder)
    # d399ca0 has none of these commands, flags or formats.
    for scene in (_wait, _reports):
        scene(plane, stage, recorder.ask)
    return recorder.answers


def _lag(plane, stage, ask):
    ask("lag without metrics", "lag -ojson")
    ask("doctor without metrics", "doctor -A -ojson")
    ask("lag by probes", "lag --probe -ojson")
    with Controllers(plane) as controllers:
        source = ("--metrics-url", controllers.url)
        ask("fresh lag", "lag -ojson", *source)
        ask("lag as metrics", "lag -oprometheus", *source)
        ask("healthy doctor", "doctor -A -ojson", *source)
        with controllers.relay.stalled():
            stage.make("v1", "Secret", "unseen")
            ask("stale lag", "lag --threshold=2s -ojson", *source)
            ask("lag for an unseen object", "lag --for secret/unseen --timeout=1s -ojson", *source)
        ask("lag for a seen object", "lag --for secret/unseen -ojson", *source)


def _routes(plane, _stage, ask):
    def counting(controllers):
        return controllers.values("route_controller_route_sync_total")

    ask("no route controller", "routes -ojson")
    with Controllers(plane, "-routes=periodic", "-route-period=200ms", ready=counting) as routes:
        ask("routes", "routes --window=1s -ojson", "--metrics-url", routes.url)


def _owners(plane, stage, ask):
    web = stage.workload("Deployment", "web", replicas=1)
    stage.pods(1)
    ask("tree", "owners tree deploy/web -ojson")
    ask("good references", "owners check -ojson")
    root = stage.config_map("root")
    stage.config_map("leaf", owners=[owned_by(root)])
    ask("tree upwards", "owners tree cm/leaf --up -ojson")
    ask("tree as names", "owners tree cm/root -oname")
    limited = stage.user([allow("get list", "configmaps")])
    ask("partial tree", "owners tree cm/root -ojson --as", limited)
    ask("partial check", "owners check -ojson --as", limited)
    with plane.manager_relay.stalled():
        doomed = stage.config_map("doomed", owners=[owned_by(root, name="gone", uid="gone")])
        ask("bad references", "owners check -ojson")
        ask("bad references as names", "owners check -oname")
    plane.api.wait_gone(doomed)
    # The later scenes are of a cluster in which nothing shows how far the controllers trail.
    plane.api.delete(web, "Foreground")
    plane.api.wait_gone(web)


def _finalizers(plane, stage, ask):
    api = plane.api
    ask("nothing stuck", "finalizers -ojson")
    ask("nothing to patch", "finalizers --patch --yes -ojson")
    ask("no such namespace", "finalizers -n absent -ojson")
    ask("not deleting", "finalizers cm/root -ojson")
    ask("patch of what is not deleting", "finalizers cm/root --patch --yes -ojson")
    owner = stage.config_map("waits")
    child = stage.config_map("held", owners=[owned_by(owner, block=True)], finalizers=[HOLD])
    api.delete(owner, "Foreground")
    api.wait_deleting(child)
    ask("too young", "finalizers -ojson")
    ask("stuck", "finalizers --older-than=0s -ojson")
    ask("stuck as names", "finalizers --older-than=0s -oname")
    ask("sick doctor", "doctor --older-than=0s -ojson")
    ask("patch without consent", "finalizers cm/waits --patch -ojson")
    ask("planned patch", "finalizers cm/waits --patch --dry-run -ojson")
    ask("patch", "finalizers cm/waits --patch --yes -ojson")
    stage.stuck("guarded", finalizers=["service.kubernetes.io/load-balancer-cleanup", HOLD])
    ask("partial patch", "finalizers cm/guarded --patch --yes -ojson")
    ask("refused patch", "finalizers cm/guarded --patch --yes -ojson")
    stage.stuck("named")
    ask("patch as names", "finalizers cm/named --patch --yes -oname")


def _delete(plane, stage, ask):
    limited = stage.user([allow("get list", "configmaps")])
    deleter = stage.user([allow("get list delete", "configmaps")])
    _, claim = stage.bound_volume(reclaim="Delete")
    eventually(lambda: plane.api.get(claim)["metadata"].get("finalizers"))
    ask("preview", "delete cm/root --cascade=orphan --dry-run -ojson")
    ask("preview as names", "delete cm/root --dry-run -oname")
    ask("preview with a warning", "delete pvc/data --dry-run -ojson")
    ask("refused preview", "delete cm/root --dry-run -ojson --as", limited)
    ask("delete without consent", "delete cm/root -ojson")
    ask("delete", "delete cm/root --yes -ojson")
    stage.config_map("own")
    ask("delete with gaps", "delete cm/own --yes -ojson --as", deleter)
    stage.config_map("slow", finalizers=[HOLD])
    ask("delete without waiting", "delete cm/slow --yes --no-wait -ojson")
    ask("delete that times out", "delete cm/slow --yes --timeout=1s -ojson")
    stage.config_map("orphaning", finalizers=["orphan"])
    ask("delete against the policy in force", "delete cm/orphaning --yes -ojson")


def _why(plane, _stage, recorder):
    ask, stage = recorder.ask, Stage(plane.api, "orders")
    idle = stage.workload("Deployment", "idle", replicas=0)
    eventually(lambda: plane.api.get(idle)["status"].get("observedGeneration"))
    ask("settled", "why deploy/idle -n orders -ojson")
    ask("a field", "why deploy/idle -n orders -ojsonpath={.items[0].state}")
    with plane.manager_relay.stalled():
        plane.api.patch(idle, {"spec": {"minReadySeconds": 1}})
        ask("ignored", "why deploy/idle -n orders --threshold=1s -ojsonpath={.items[0].state}")
        ask("lag by generations", "lag --threshold=1s -ojsonpath={.items[0].evidence}")
    blocked_deployment(stage)
    ask("blocked", "why deploy/api -n orders -ojson")
    ask("links", "owners tree deploy/api -n orders --links -ojson")
    ask("why of what is absent", "why cm/absent -ojson")
    ask("deleting", "why cm/slow -ojson")


def _controllers(plane, _stage, recorder):
    operator = Installation(plane.api)
    recorder.ask("running controller", "controllers -ojson", operator.type)
    operator.lease(age=3600)
    recorder.ask("leaderless controller", "controllers -ojson", operator.type)
    recorder.ask("all controllers", "controllers -ojson")


def _undoing(_plane, stage, recorder):
    stage.config_map("undone", data={"a": "b"})
    recorder.ask("delete by selector", "delete cm -l none=such --dry-run -ojson")
    recorder.ask("delete what is absent", "delete cm/absent --ignore-not-found --yes -ojson")
    deleted = recorder.run("delete", "cm/undone", "--yes", "-ojson").report
    run = Path(deleted["journal"]).parent.name
    recorder.ask("history of a run", "history -ojson", run)
    recorder.ask("planned restore", "restore --dry-run -ojson", run)
    recorder.ask("restore without consent", "restore -ojson", run)
    recorder.ask("restore", "restore --yes -ojson", run)
    recorder.ask("restore again", "restore --yes -ojson", run)


def _elsewhere(_plane, _stage, recorder):
    ask = recorder.ask
    ask("snapshot", "snapshot released.tar.gz -A -ojsonpath={.kind}")
    ask("snapshot over a file", "snapshot released.tar.gz -A -ojson")
    ask("why from a snapshot", "why deploy/api -n orders --from released.tar.gz -ojson")
    ask("stuck in a snapshot", "finalizers cm/slow --from released.tar.gz -ojson")
    # Whether cm/slow has been deleting for the default minute depends on the machine's speed.
    ask("doctor with a check skipped", "doctor -A --skip lag --older-than=0s -ojson")
    ask("fleet", "doctor -A --all-contexts --skip lag --older-than=0s -ojson")


def _wait(plane, stage, ask):
    settings = stage.config_map("settings")
    idle = stage.workload("Deployment", "quiet", replicas=0)
    manifest = manifest_of(plane.folder / "waited-for.yaml", settings, idle)
    ask("wait for what has settled", "wait deploy/quiet -ojson")
    ask("wait for a manifest", "wait -ojson -f", manifest)
    ask("wait for a type", "wait deploy -ojsonpath={.result}")
    ask("wait out of patience", "wait deploy/api -n orders --patience=1s -ojson")
    ask("wait out of time", "wait deploy/api -n orders --timeout=0 -ojson")
    ask("wait for what is absent", "wait deploy/absent -ojson")
    ask("wait with one absent", "wait deploy/quiet deploy/absent -ojson")
    ask("wait for nothing", "wait -ojson")


def _reports(_plane, stage, ask):
    ask("why of a type", "why deploy -n orders -ojson")
    ask("why as names", "why deploy/api -n orders -oname")
    ask("why as Markdown", "why deploy/api -n orders -omarkdown")
    ask("problems", "doctor -n orders --skip lag -ojson")
    ask("doctor as metrics", "doctor -n orders --skip lag -oprometheus")
    ask("doctor as Markdown", "doctor -n orders --skip lag -omarkdown")
    limited = stage.user([allow("list", "deployments", "apps")])
    ask("check that ignores refusals", "owners check --ignore-forbidden -ojson --as", limited)
    stage.make("v1", "Secret", "lost")
    ask("delete with a loss", "delete secret/lost --yes -ojson")
    stage.config_map("unsaved")
    ask("strict delete with no backup", "delete cm/unsaved --strict --no-backup --yes -ojson")
