"""`lag` with a controller-manager's statuses in place: its cost, and its false alarms."""

import sys
from collections import Counter

from kstale.model.support.parallel import in_parallel
from tests.bench.measuring import compare
from tests.bench.releases import unpack
from tests.cluster.reports import stale_rows
from tests.sandbox.api import ApiFailure
from tests.sandbox.churn import Churn
from tests.sandbox.informers import Controllers
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.running import BIN, Kstale, environment
from tests.sandbox.shop import Shop, reader, ready_node, report_readiness
from tests.sandbox.staging import Stage, template

RELEASED = "d399ca0"
_RUNS_UNDER_CHURN = 100
_NAMESPACES, _DEPLOYMENTS, _REPLICAS = 50, 20, 20


def under_churn(_rounds):
    with ControlPlane() as plane, plane.scheduler(leader_election=True):
        stage, kstale = Stage(plane.api), Kstale(plane.folder, plane.kubeconfig)
        user, kstale.is_hurried = reader(stage), False
        with Shop(stage) as shop, Churn(shop, seed=0) as churn:
            results = [kstale.json("lag", "--as", user) for _ in range(_RUNS_UNDER_CHURN)]
            by_doctor = [
                kstale.json("doctor", "-A", "--as", user) for _ in range(_RUNS_UNDER_CHURN // 4)
            ]
    problems = [each["message"] for run in by_doctor for each in run.report["problems"]]
    print(
        f"\n{len(by_doctor)} runs of doctor: exit codes", dict(Counter(r.code for r in by_doctor))
    )
    print(*problems, sep="\n")
    alarms = [each.report["findings"] for each in results if stale_rows(each)]
    codes = dict(Counter(each.code for each in results))
    print(f"\n{len(results)} runs at {churn.writes_a_second:.0f} writes a second:", end=" ")
    print(f"{len(alarms)} with a stale row, exit codes {codes}", *alarms, sep="\n")


def with_statuses(rounds):
    with ControlPlane() as plane:
        env, home = environment(plane.folder, plane.kubeconfig), Stage(plane.api)
        for number in range(200):
            home.definition(
                f"Kind{number}", f"g{number // 10}.example.com", wait=False, status=True
            )
        node, released = ready_node(home), released_program(plane.folder)
        for namespaces in (range(_NAMESPACES // 10), range(_NAMESPACES // 10, _NAMESPACES)):
            in_parallel(lambda n: _fill(Stage(plane.api, f"bench-{n}"), node), namespaces, 4)
            kstale = Kstale(plane.folder, plane.kubeconfig)
            eventually(lambda kstale=kstale: kstale("lag").code == 0, "it to settle", 900)
            print(f"\n{namespaces.stop * _DEPLOYMENTS * _REPLICAS:,} Pods", end="")
            before = {f"lag at {RELEASED}": [*released, "lag"]}
            compare(env, rounds * 3, before, {"lag": [BIN / "kstale", "lag"]})
        with Controllers(plane) as controllers:
            by_gauge = [BIN / "kstale", "lag", "--metrics-url", controllers.url]
            compare(env, rounds * 3, {}, {"lag --metrics-url": by_gauge})


def _fill(stage, node):
    for number in range(_DEPLOYMENTS):
        pods = template(f"app-{number}", nodeName=node["metadata"]["name"])
        spec = {"replicas": _REPLICAS, "selector": {"matchLabels": pods["metadata"]["labels"]}}
        stage.make("apps/v1", "Deployment", f"app-{number}", spec=spec | {"template": pods})
    for pod in eventually(
        lambda: stage.pods(_DEPLOYMENTS * _REPLICAS), "its Pods", 600, (TimeoutError, ApiFailure)
    ):
        report_readiness(stage.api, pod, True)


def released_program(folder):
    """The last release without this evidence, from git, on today's libraries."""
    unpack(RELEASED, folder / "released")
    # The name tells `compare` to accept kstale's exit codes.
    script = folder / "released" / "bin" / "kstale"
    script.parent.mkdir(exist_ok=True)
    script.write_text(
        f"import sys\nsys.path.insert(0, {str(folder / 'released')!r})\n"
        "from kstale.cli.main import main\nsys.exit(main())\n"
    )
    return [sys.executable, script]
