"""Repairing and deleting many objects on a distant server."""

from kstale.model.support.parallel import in_parallel
from tests.bench.measuring import compare, kstale
from tests.sandbox.distance import Distance
from tests.sandbox.plane import ControlPlane
from tests.sandbox.running import environment
from tests.sandbox.staging import Stage, seconds_pass


def on_distant_writes(rounds):
    with ControlPlane(manager=False) as plane, Distance(plane.port, round_trip=0.08) as far:
        env = environment(plane.folder, plane.write_kubeconfig("far", server=far.url))
        stages = {size: Stage(plane.api, f"size-{size}") for size in (10, 100)}

        def fill(make):
            for size, stage in stages.items():
                in_parallel(lambda n, stage=stage: make(stage, f"map-{n}"), range(size))

        def fill_with_stuck():
            fill(Stage.stuck)
            # A younger deletion makes the repair wait for a sign of life from its controller.
            seconds_pass(16)

        print("\n80 ms away:")
        for line, prepare in {
            "delete cm --all --yes": lambda: fill(Stage.config_map),
            "finalizers --older-than=0s --patch --yes": fill_with_stuck,
        }.items():
            few, many = (kstale(f"{line} -n {stage.name}") for stage in stages.values())
            # A write that failed would leave a name taken, and fail the next round's filling.
            compare(env, rounds, few, many, before_each_round=prepare)
