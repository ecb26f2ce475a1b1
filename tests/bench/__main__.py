import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from typing import NamedTuple

from kstale.cluster.connection import Cluster, Feedback
from kstale.connect.options import ConnectionOptions
from tests.bench.filling import fill
from tests.manual.generate import ROOT
from tests.sandbox.informers import Controllers
from tests.sandbox.plane import ControlPlane
from tests.sandbox.running import BIN, environment
from tests.sandbox.tools import program

# A child inherits its parent's peak memory, so a small process stands between.
LAUNCHER = """import os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[2:])
_, status, usage = os.wait4(child.pid, 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - started} {usage.ru_maxrss}")
sys.exit(os.waitstatus_to_exitcode(status))"""


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def run(command, env, own_clock):
    with tempfile.NamedTemporaryFile("r") as figures:
        done = subprocess.run(
            [sys.executable, "-S", "-c", LAUNCHER, figures.name, *command],
            env=env,
            cwd=ROOT,
            stdout=subprocess.PIPE if own_clock else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        # kstale exits 1 for the stuck objects, and 3 for the lag of the absent manager.
        if done.returncode not in ((0, 1, 3) if command[0] == BIN / "kstale" else (0,)):
            raise RuntimeError(f"{command[:3]} exited {done.returncode}: {done.stderr[-500:]}")
        seconds, peak = map(float, figures.read().split())
    return Cost(
        float(done.stdout) if own_clock else seconds,
        peak / (2**20 if sys.platform == "darwin" else 2**10),
    )


def compare(env, rounds, baselines, commands, own_clock=False):
    """Runs them in turn, so that a noisy moment hits all alike."""
    everything = baselines | commands
    costs = {name: [] for name in everything}
    for _ in range(rounds):
        for name, command in everything.items():
            costs[name].append(run(command, env, own_clock))
    medians = {
        name: Cost(*map(statistics.median, zip(*runs, strict=True))) for name, runs in costs.items()
    }
    print()
    for name, cost in medians.items():
        ratios = [
            f"{cost.seconds / medians[b].seconds:.3f}x the time and "
            f"{cost.mebibytes / medians[b].mebibytes:.2f}x the memory of {b}"
            for b in baselines
            if name in commands
        ]
        print(
            f"{name:<38}{cost.seconds:8.3f} s {cost.mebibytes:6.0f} MiB  {'; '.join(ratios)}",
            flush=True,
        )


def on_cluster(plane, rounds):
    env, kubectl = environment(plane.folder, plane.kubeconfig), program("kubectl")
    view = Cluster(ConnectionOptions(str(plane.kubeconfig)), Feedback(), "kstale").view()
    view.scan(None)
    types = [resource for resource in view.resources.preferred if resource.stored]
    print(f"\n{len(view.index.objects):,} objects of {len(types)} types, {os.cpu_count()} cores")

    def kstale(*lines):
        return {line: [BIN / "kstale", *line.split()] for line in lines}

    def get(chosen, *scope):
        return [kubectl, "get", ",".join(r.name for r in chosen), *scope, "-o", "json"]

    connection = [plane.url, plane.authority.certificate, plane.tokens["admin"]]
    bare = [sys.executable, "-m", "tests.bench.bare_loop", *connection, *(r.path() for r in types)]
    scans = kstale("finalizers -A --older-than=0s", "owners check -A", "doctor -A --older-than=0s")
    first, *_ = scans
    baselines = {"kubectl": get(types, "-A"), "bare loop": bare, first: scans[first]}
    compare(env, rounds, baselines, scans)
    baselines = {"kubectl": get([r for r in types if r.namespaced], "-n", "bench-9")}
    if tree := shutil.which("kubectl-tree"):
        baselines["kubectl-tree"] = [tree, "-n", "bench-9", "configmap", "root"]
    compare(
        env,
        rounds,
        baselines,
        kstale("owners tree -n bench-9", "delete cm/root --dry-run -n bench-9"),
    )
    compare(
        env,
        rounds * 3,
        kstale("owners tree deploy/web -n bench-9"),
        kstale("why deploy/web -n bench-9"),
    )
    compare(
        env,
        rounds * 5,
        {"kubectl": [kubectl, "get", "ns", "default"]},
        kstale("--help", "__complete fin"),
    )
    for line in scans:
        trace = subprocess.run([*scans[line], "-v"], env=env, capture_output=True, text=True).stderr
        print(f"{line}: {len(trace.splitlines())} requests")


def lag_on_cluster(plane, rounds):
    env = environment(plane.folder, plane.kubeconfig)
    with Controllers(plane) as controllers:
        commands = {
            "lag --metrics-url": [BIN / "kstale", "lag", "--metrics-url", controllers.url],
            "lag": [BIN / "kstale", "lag"],
        }
        compare(env, rounds * 3, {}, commands)
        for name, command in commands.items():
            done = subprocess.run(
                [*command, "-v", "-ojson"], env=env, capture_output=True, text=True
            )
            statuses = Counter(item["status"] for item in json.loads(done.stdout)["items"])
            print(f"{name}: {len(done.stderr.splitlines())} requests, {dict(statuses)}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--lag-only", action="store_true")
    options, started = parser.parse_args(), time.monotonic()
    rounds = options.rounds
    sizes = {} if options.lag_only else {"scan": 500_000, "stuck": 5_000, "preview": 20_000}
    for work, size in sizes.items():
        command = [sys.executable, "-m", "tests.bench.synthetic", work]
        small, large = ({f"{work} of {n:,}": [*command, str(n)]} for n in (size // 10, size))
        compare({}, rounds, small, large, own_clock=True)
    # No controller-manager: its 200 extra informers would compete for the same cores.
    with ControlPlane(manager=False) as plane:
        print("\nFilling the sandbox", flush=True)
        fill(plane.api)
        if not options.lag_only:
            on_cluster(plane, rounds)
        lag_on_cluster(plane, rounds)
    print(f"\nFinished in {(time.monotonic() - started) / 60:.0f} minutes.")


if __name__ == "__main__":
    main()
