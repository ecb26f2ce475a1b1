"""About 50,000 objects, with owner references and a few stuck deletions."""

import base64

from kstale.model.support.parallel import in_parallel
from tests.sandbox.api import ApiFailure
from tests.sandbox.processes import eventually
from tests.sandbox.staging import Stage, owned_by
from tests.sandbox.workloads import make_ready

NAMESPACES = 50
PAYLOAD = "x" * 2048


def fill(api, are_pods_placed=True):
    stages = [Stage(api, f"bench-{number}") for number in range(NAMESPACES)]
    node = stages[0].node()
    definitions = [
        stages[0].definition(f"Kind{n}", f"g{n // 10}.example.com", wait=False, status=True)
        for n in range(200)
    ]

    def fill_namespace(stage):
        root = stage.config_map("root", data={"a": PAYLOAD})
        owners = [
            stage.config_map(f"map-{n}", owners=[owned_by(root)], data={"a": PAYLOAD})
            for n in range(99)
        ]
        for n in range(400):
            owner = owned_by(owners[n % 20], block=True)
            pod = stage.pod(f"pod-{n}", node if are_pods_placed else None, owners=[owner])
            if are_pods_placed:
                make_ready(api, pod)
        for n in range(200):
            stage.make(
                "v1",
                "Secret",
                f"secret-{n}",
                data={"a": base64.b64encode(PAYLOAD.encode()).decode()},
            )
        for definition in definitions:
            eventually(
                lambda d=definition: stage.custom(d, "one", owners=[owned_by(root)]),
                ignoring=ApiFailure,
            )
        print(f"  filled {stage.name}", flush=True)

    in_parallel(fill_namespace, stages, workers=8)
    for stage in stages[:5]:
        stage.stuck("stuck")
    add_deployment(stages[9], "web", stages[9].node(), make_ready, ready=3)


def add_deployment(stage, name, node, report, ready):
    """A finished rollout of three Pods, made by hand, as no controller-manager runs."""
    api, revision = stage.api, {"annotations": {"deployment.kubernetes.io/revision": "1"}}
    status = {
        "observedGeneration": 1,
        "replicas": 3,
        "readyReplicas": ready,
        "availableReplicas": ready,
    }
    top = stage.workload("Deployment", name, replicas=3, meta=revision)
    api.set_status(top, updatedReplicas=3, **status)
    replicas = stage.workload(
        "ReplicaSet", name, 3, meta=revision, owners=[owned_by(top, controller=True)]
    )
    api.set_status(replicas, **status)
    for number in range(3):
        report(
            api, stage.pod(f"{name}-{number}", node, owners=[owned_by(replicas, controller=True)])
        )
