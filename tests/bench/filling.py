"""About 50,000 objects, with owner references and a few stuck deletions."""

import base64

from kstale.support.parallel import in_parallel
from tests.sandbox.api import ApiFailure
from tests.sandbox.processes import eventually
from tests.sandbox.staging import Stage, owned_by

NAMESPACES = 50
PAYLOAD = "x" * 2048


def fill(api):
    stages = [Stage(api, f"bench-{number}") for number in range(NAMESPACES)]
    definitions = [
        stages[0].definition(f"Kind{n}", f"g{n // 10}.example.com", wait=False) for n in range(200)
    ]

    def fill_namespace(stage):
        root = stage.config_map("root", data={"a": PAYLOAD})
        owners = [
            stage.config_map(f"map-{n}", owners=[owned_by(root)], data={"a": PAYLOAD})
            for n in range(99)
        ]
        for n in range(400):
            stage.pod(f"pod-{n}", owners=[owned_by(owners[n % 20], block=True)])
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
