"""Wide outages in memory, for tests and benchmarks of how `doctor` grows."""

from tests.unit.diagnose.doctor.test_problems import CRASHING, app
from tests.unit.diagnose.why.asking import condition
from tests.unit.in_memory import ago, body, node

OLD = {"creationTimestamp": ago(9000), "generation": 1}


def service(name, selects):
    spec = {"selector": {"app": selects}, "ports": [{"port": 80}]}
    return body("Service", f"{name}-svc", meta=OLD, spec=spec)


def services_without_pods(size):
    """Each has a typo in its selector, beside the app that it is for."""
    bodies = [node()]
    for number in range(size):
        bodies += [*app(f"app-{number}"), service(f"app-{number}", f"pap-{number}")]
    return bodies


def missing_config_maps(size):
    """Each app names a ConfigMap that exists only under another name."""
    bodies = [node()]
    for number in range(size):
        uses = [{"name": "app", "envFrom": [{"configMapRef": {"name": f"setings-{number}"}}]}]
        waiting = {"state": {"waiting": {"reason": "CreateContainerConfigError"}}}
        bodies += app(f"app-{number}", ready=False, container=waiting, containers=uses)
        bodies.append(body("ConfigMap", f"settings-{number}", meta=OLD))
    return bodies


def broken_apps(size):
    """Each crashes, behind a Service, a budget, an autoscaler and an Ingress."""
    bodies = [node()]
    for name in (f"app-{number}" for number in range(size)):
        target = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}}
        scaling = [condition("AbleToScale", "True"), condition("ScalingActive", "True")]
        backend = {"defaultBackend": {"service": {"name": f"{name}-svc", "port": {"number": 80}}}}
        bodies += [
            *app(name, ready=False, container=CRASHING),
            service(name, name),
            body(
                "PodDisruptionBudget",
                f"{name}-pdb",
                meta=OLD,
                spec={"selector": {"matchLabels": {"app": name}}},
                status={"observedGeneration": 1},
            ),
            body(
                "HorizontalPodAutoscaler",
                f"{name}-hpa",
                meta=OLD,
                spec=target | {"maxReplicas": 3},
                status={"conditions": scaling, "currentReplicas": 1, "desiredReplicas": 1},
            ),
            body("Ingress", f"{name}-site", meta=OLD, spec=backend),
        ]
    return bodies


def unplaced_pods(size):
    """No scheduler has answered any Pod. Each app has 20."""
    bodies = [node()]
    for number in range(size // 20):
        bodies += app(f"app-{number}", pods=20, ready=False, on="")
    for pod in (each for each in bodies if each["kind"] == "Pod"):
        pod["status"] = {"phase": "Pending"}
    return bodies


OUTAGES = {
    "Services that select no Pod": (services_without_pods, 6000),
    "Pods that each name a missing ConfigMap": (missing_config_maps, 6000),
    "broken apps with a Service, budget, autoscaler and Ingress": (broken_apps, 3000),
    "Pods that no scheduler has placed": (unplaced_pods, 20000),
}
