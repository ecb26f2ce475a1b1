import argparse
import os
import sys
import time

from tests.bench.apps import among_apps
from tests.bench.beyond import on_dumps, on_fleet, on_snapshot
from tests.bench.doctor import among_faults, without_a_scheduler
from tests.bench.filling import fill
from tests.bench.lag import under_churn, with_statuses
from tests.bench.measuring import compare
from tests.bench.operators import with_operators
from tests.bench.peers import beside_plugins, on_one_namespace, on_whole_cluster, without_http_2
from tests.bench.releases import beside_the_last_release
from tests.bench.verdicts import time_to_a_verdict
from tests.bench.writes import on_distant_writes
from tests.sandbox.plane import ControlPlane
from tests.sandbox.tools import LATEST, LATEST_VERSION
from tests.unit.crowds import CROWDS
from tests.unit.outages import OUTAGES


def scaling(rounds):
    for work, size in {"scan": 500_000, "stuck": 5_000, "preview": 20_000}.items():
        command = [sys.executable, "-m", "tests.bench.synthetic", work]
        small, large = ({f"{work} of {n:,}": [*command, str(n)]} for n in (size // 10, size))
        compare({}, rounds, small, large, own_clock=True)
    for name, (_, size) in CROWDS.items():
        command = [sys.executable, "-m", "tests.bench.crowds", name]
        small, large = ({f"{name}: {n:,}": [*command, str(n)]} for n in (size // 10, size))
        compare({}, rounds, small, large, own_clock=True)


def wide_outages(rounds):
    for name, (_, size) in OUTAGES.items():
        command = [sys.executable, "-m", "tests.bench.outages", name]
        small, large = ({f"{name}: {n:,}": [*command, str(n)]} for n in (size // 10, size))
        compare({}, rounds, small, large, own_clock=True)


ALONE = {
    "scaling": scaling,
    "outages": wide_outages,
    "unplaced": without_a_scheduler,
    "dumps": on_dumps,
    "fleet": on_fleet,
    "writes": on_distant_writes,
    "apps": among_apps,
    "lag": with_statuses,
    "operators": with_operators,
    "churn": under_churn,
    "wait": time_to_a_verdict,
}
ON_THE_BIG_CLUSTER = {
    "plugins": beside_plugins,
    "cluster": on_whole_cluster,
    "namespace": on_one_namespace,
    "release": beside_the_last_release,
    "http1": without_http_2,
    "snapshot": on_snapshot,
    "doctor": among_faults,
}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=ALONE | ON_THE_BIG_CLUSTER)
    options, started = parser.parse_args(), time.monotonic()
    chosen = options.only or [*ALONE, *ON_THE_BIG_CLUSTER]
    print(f"{os.cpu_count()} cores, Kubernetes {LATEST_VERSION if LATEST else 'from conda-forge'}")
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
