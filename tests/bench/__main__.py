import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter

from kstale.cluster.connection import Cluster, Feedback
from kstale.connect.options import ConnectionOptions
from tests.bench.beyond import on_dumps, on_fleet, on_snapshot
from tests.bench.filling import fill
from tests.bench.measuring import compare, kstale
from tests.sandbox.informers import Controllers
from tests.sandbox.plane import ControlPlane
from tests.sandbox.running import BIN, environment
from tests.sandbox.tools import program


def on_cluster(plane, rounds):
    env, kubectl = environment(plane.folder, plane.kubeconfig), program("kubectl")
    view = Cluster(ConnectionOptions(str(plane.kubeconfig)), Feedback(), "kstale").view()
    view.scan(None)
    types = [resource for resource in view.resources.preferred if resource.stored]
    print(f"\n{len(view.index.objects):,} objects of {len(types)} types, {os.cpu_count()} cores")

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
    preview = "delete cm/root --dry-run -n bench-9"
    if released := os.environ.get("KSTALE_RELEASED"):
        baselines["the released preview"] = [released, *preview.split()]
    compare(env, rounds * 3, baselines, kstale("owners tree -n bench-9", preview))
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


def scaling(rounds):
    for work, size in {"scan": 500_000, "stuck": 5_000, "preview": 20_000}.items():
        command = [sys.executable, "-m", "tests.bench.synthetic", work]
        small, large = ({f"{work} of {n:,}": [*command, str(n)]} for n in (size // 10, size))
        compare({}, rounds, small, large, own_clock=True)


ALONE = {"scaling": scaling, "dumps": on_dumps, "fleet": on_fleet}
ON_THE_BIG_CLUSTER = {"cluster": on_cluster, "snapshot": on_snapshot, "lag": lag_on_cluster}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=ALONE | ON_THE_BIG_CLUSTER)
    options, started = parser.parse_args(), time.monotonic()
    chosen = options.only or [*ALONE, *ON_THE_BIG_CLUSTER]
    for name in (name for name in chosen if name in ALONE):
        ALONE[name](options.rounds)
    if parts := [ON_THE_BIG_CLUSTER[name] for name in chosen if name not in ALONE]:
        # No controller-manager: its 200 extra informers would compete for the same cores.
        with ControlPlane(manager=False) as plane:
            print("\nFilling the sandbox", flush=True)
            fill(plane.api)
            for part in parts:
                part(plane, options.rounds)
    print(f"\nFinished in {(time.monotonic() - started) / 60:.0f} minutes.")


if __name__ == "__main__":
    main()
