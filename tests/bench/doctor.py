"""`doctor` on the big cluster: healthy beside the last release, and with many broken workloads."""

import subprocess

from kstale.model.support.parallel import in_parallel
from tests.bench.filling import NAMESPACES, add_deployment, fill
from tests.bench.lag import RELEASED, released_program
from tests.bench.measuring import compare, kstale
from tests.sandbox.plane import ControlPlane
from tests.sandbox.running import Kstale, environment
from tests.sandbox.staging import Stage
from tests.sandbox.workloads import make_crash

_LINE = "doctor -A --older-than=1h"


def among_faults(plane, rounds):
    """It breaks the cluster, and so comes last."""
    env, (command,) = environment(plane.folder, plane.kubeconfig), kstale(_LINE).values()
    stages = [Stage(plane.api, f"broken-{number}") for number in range(NAMESPACES)]
    node = stages[0].node()

    def report():
        trace = subprocess.run([*command, "-v"], env=env, capture_output=True, text=True).stderr
        requests = sum(line.startswith(("GET", "POST", "PATCH")) for line in trace.splitlines())
        problems = Kstale(plane.folder, plane.kubeconfig).json(*_LINE.split()).report["problems"]
        print(f"{requests} requests, {len(problems)} problems")

    def add(number):
        add_deployment(stages[number % NAMESPACES], f"app-{number}", node, make_crash, ready=0)

    before = {f"doctor at {RELEASED}": [*released_program(plane.folder), *_LINE.split()]}
    compare(env, rounds * 2 - 1, before, {"doctor, healthy": command})
    report()
    for broken in (range(100), range(100, 500), range(500, 1000)):
        in_parallel(add, broken, workers=8)
        compare(env, rounds, before, {f"doctor, {broken.stop:,} broken": command})
        report()


def without_a_scheduler(rounds):
    """The big cluster, but none of its 20,000 Pods has a Node."""
    with ControlPlane(manager=False) as plane:
        fill(plane.api, are_pods_placed=False)
        env = environment(plane.folder, plane.kubeconfig)
        compare(env, rounds, kstale("finalizers -A"), kstale(_LINE, f"{_LINE} --skip lag"))
