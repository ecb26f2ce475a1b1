"""The bounds of `lag` on operators: no alarm on healthy ones, and a held watch named in time.

Run it with `make test-operators-bounds`.
"""

import contextlib
import itertools
import random
import sys
import time

from tests.operators import objects
from tests.operators.published import start_dask, start_kro
from tests.sandbox.api import ApiFailure
from tests.sandbox.plane import ControlPlane
from tests.sandbox.pod_runner import running_pods, set_phase
from tests.sandbox.processes import eventually, repeating
from tests.sandbox.running import Kstale
from tests.sandbox.shop import reader
from tests.sandbox.staging import Stage, name_of, seconds_pass, unique
from tests.sandbox.stores import Stores
from tests.sandbox.workloads import pods_in

HEALTHY_RUNS, STAGINGS, THRESHOLD = 100, 20, 5
OPERATORS_TYPES = [
    (objects.KRO, "webapps"),
    (objects.DASK, "daskjobs"),
    (objects.DASK, "daskclusters"),
]
TEMPERS = {
    "prompt": {},
    "slow": {"delay": 8},
    "polling": {"period": 20},
    "ignoring": {"period": None},
}


@contextlib.contextmanager
def churn(plane, stage):
    """Edits, new objects, deletions and Pods that flap, about three a second."""
    api, chance = plane.api, random.Random(0)
    with contextlib.ExitStack() as operators:
        scripts = [
            operators.enter_context(Stores(plane, stage, name, **temper))
            for name, temper in TEMPERS.items()
        ]
        stores = [script.store(unique("store")) for script in scripts for _ in range(4)]
        apps = [objects.web_app(stage, unique("app")) for _ in range(4)]
        passing, flapped = [], []

        def flap():
            flapped.append(
                chance.choice(
                    [pod for pod in pods_in(api, stage.name) if "worker" not in name_of(pod)]
                )
            )
            set_phase(api, flapped[-1], is_ready=False)

        def recover():
            while len(flapped) > 2:
                set_phase(api, flapped.pop(0))

        def come_and_go():
            makers = [
                lambda: chance.choice(scripts).store(unique("store")),
                lambda: objects.web_app(stage, unique("app"), settled=False),
                lambda: objects.dask_cluster(stage, unique("cluster"), settled=False),
            ]
            passing.append(chance.choice(makers)())
            if len(passing) > 12:
                api.delete(passing.pop(0))

        def edit():
            api.patch(chance.choice([*stores, *apps]), {"spec": {"replicas": chance.randint(1, 3)}})

        def step():
            chance.choices([flap, recover, come_and_go, edit], [3, 3, 1, 2])[0]()

        seconds_pass(25)  # Each operator answers its first objects.
        with repeating(step, 0.3, [ApiFailure]):
            yield


def count_false_alarms(plane, stage, kstale, user):
    with churn(plane, stage):
        runs = [kstale.json("lag", "--as", user) for _ in range(HEALTHY_RUNS)]
    alarms = [run.report["findings"] or run.report["gaps"] for run in runs if run.code != 0]
    print(f"{len(alarms)} alarms in {len(runs)} runs under churn", *alarms, sep="\n", flush=True)
    return not alarms


def stagings(api, stage, kro, dask):
    """Each prepares its objects, and returns the operator, the type to hold, and the change."""

    def of_a_web_app(plural, change):
        app = objects.web_app(stage, unique("app"))
        return kro, plural, lambda: change(app)

    def lose_its_pod(app):
        set_phase(api, pods_in(api, stage.name, f"app={name_of(app)}")[0], is_ready=False)

    def lose_its_config(app):
        api.delete({"apiVersion": "v1", "kind": "ConfigMap", "metadata": app["metadata"]})

    def end_a_runner():
        name = name_of(objects.dask_job(stage, unique("job")))
        (runner,) = pods_in(
            api, stage.name, f"dask.org/cluster-name={name},dask.org/component=job-runner"
        )
        return dask, "pods", lambda: set_phase(api, runner, "Succeeded", is_ready=False)

    def edit_a_cluster():
        cluster = objects.dask_cluster(stage, unique("cluster"))
        return (
            dask,
            "daskclusters",
            lambda: api.patch(cluster, {"spec": {"worker": {"replicas": 2}}}),
        )

    def new_cluster():
        return objects.dask_cluster(stage, unique("cluster"), settled=False)

    return [
        lambda: of_a_web_app("webapps", lambda app: api.patch(app, {"spec": {"replicas": 2}})),
        lambda: of_a_web_app("webapps", api.delete),
        lambda: (kro, "webapps", lambda: objects.web_app(stage, unique("app"), settled=False)),
        lambda: of_a_web_app("deployments", lose_its_pod),
        lambda: of_a_web_app("configmaps", lose_its_config),
        edit_a_cluster,
        end_a_runner,
        lambda: (dask, "daskclusters", new_cluster),
        lambda: (dask, "services", new_cluster),
        lambda: (dask, "daskjobs", lambda: objects.dask_job(stage, unique("job"), settled=False)),
    ]


def remove_staged(api, stage):
    """Delete what a staging has made, whose late answers would pass for the usual pace."""
    for version, plural in OPERATORS_TYPES:
        for made in api.call("GET", f"/apis/{version}/namespaces/{stage.name}/{plural}")["items"]:
            if not name_of(made).startswith("first"):
                # The collector may get there first, as it does for a deleted job's cluster.
                with contextlib.suppress(ApiFailure):
                    api.delete(made)
                api.wait_gone(made)


def time_held_watches(kstale, user, makers, afterwards=lambda: None):
    in_time = 0
    for make in itertools.islice(itertools.cycle(makers), STAGINGS):
        operator, plural, change = make()
        seconds_pass(4)
        with operator.watches.holding(plural):
            change()
            began, is_named = time.monotonic(), False
            while not is_named and time.monotonic() - began < 6 * THRESHOLD:
                rows = kstale.json("lag", "--as", user).items
                stale = {
                    (row["source"], row["resource"]) for row in rows if row["status"] == "stale"
                }
                is_named = (operator.workload, plural) in stale
            took = time.monotonic() - began
        in_time += is_named and took <= 3 * THRESHOLD
        print(
            f"{operator.name} {plural}: {f'named after {took:.1f}s' if is_named else 'missed'}",
            flush=True,
        )
        eventually(lambda: kstale("lag").code == 0, "the end of the alarm")
        afterwards()
    print(f"{in_time} of {STAGINGS} held watches were named within three thresholds")
    return in_time >= STAGINGS - 1


def main(parts):
    with ControlPlane() as plane:
        stage = Stage(plane.api, "apps")
        kstale, user = Kstale(plane.folder, plane.kubeconfig), reader(stage)
        kstale.is_hurried = False
        kro, dask = start_kro(plane), start_dask(plane)
        with running_pods(stage):
            objects.active_definition(plane.api, "WebApp")
            objects.web_app(stage, "first")
            objects.dask_job(stage, "first-job")
            objects.dask_cluster(stage, "first-cluster")
            makers = stagings(plane.api, stage, kro, dask)
            checks = {
                "held": lambda: time_held_watches(
                    kstale, user, makers, lambda: remove_staged(plane.api, stage)
                ),
                "held-again": lambda: time_held_watches(kstale, user, makers),
                "churn": lambda: count_false_alarms(plane, stage, kstale, user),
            }
            results = [checks[part]() for part in parts or checks]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
