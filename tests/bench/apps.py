"""Previews in a namespace of apps: each a Deployment, a Service, a budget and three Pods."""

from kstale.model.support.parallel import in_parallel
from tests.bench.measuring import compare, kstale
from tests.sandbox.plane import ControlPlane
from tests.sandbox.running import environment
from tests.sandbox.staging import Stage, owned_by

SIZES = (150, 1_500, 10_000)


def add_app(stage, name):
    labels = {"tier": "web", "app": name}
    deployment = stage.workload("Deployment", name, 3)
    replicas = stage.workload("ReplicaSet", name, 3, owners=[owned_by(deployment, controller=True)])
    for number in range(3):
        owners = [owned_by(replicas, controller=True)]
        stage.pod(f"{name}-{number}", meta={"labels": labels}, owners=owners)
    stage.make("v1", "Service", name, spec={"selector": labels, "clusterIP": "None"})
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": name}}}
    stage.make("policy/v1", "PodDisruptionBudget", name, spec=spec)


def among_apps(rounds):
    with ControlPlane(manager=False) as plane:
        for size in SIZES:
            stage, names = Stage(plane.api, f"apps-{size}"), (f"app-{n}" for n in range(size))
            in_parallel(lambda name, stage=stage: add_app(stage, name), names, workers=8)
        lines = [f"delete deploy/app-0 --dry-run -n apps-{size}" for size in SIZES]
        env = environment(plane.folder, plane.kubeconfig)
        compare(env, rounds, kstale(lines[0]), kstale(*lines[1:]))
        whole = [f"delete ns/apps-{size} --dry-run" for size in SIZES]
        compare(env, rounds, kstale(whole[0]), kstale(*whole[1:]))
