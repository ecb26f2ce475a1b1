"""`make demo`: break a real control plane in three ways, and let kstale explain each."""

import shlex
import subprocess
import sys

from tests.sandbox.informers import Controllers, constant_writes
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.running import BIN, environment
from tests.sandbox.staging import HOLD, Stage
from tests.sandbox.tools import controllers_program


def stuck_namespace(api, name):
    """A namespace that waits for a custom resource whose operator is gone."""
    stage = Stage(api, name)
    bucket = stage.custom(stage.definition("Bucket", "example.com"), "invoices", spec={"size": 1})
    api.patch(bucket, {"metadata": {"finalizers": [HOLD]}}, "?fieldManager=bucket-operator")
    api.delete(stage.namespace)
    api.wait_deleting(bucket)
    return stage


def main():
    def step(title, *words, expect=0):
        print(f"\n# {title}\n$ {shlex.join(['kstale', *words])}", flush=True)
        env = environment(plane.folder, plane.kubeconfig) | {"TERM": "xterm"}
        code = subprocess.run([BIN / "kstale", *words], env=env).returncode
        if code != expect:
            sys.exit(f"The demo expected exit code {expect}, and got {code}.")

    controllers_program()
    print("Starting etcd, kube-apiserver, kube-controller-manager and the informers.", flush=True)
    with ControlPlane() as plane, Controllers(plane) as controllers:
        shop, lag = Stage(plane.api, "shop"), ("lag", "--metrics-url", controllers.url)
        with constant_writes(plane.api, "default"):
            step("Healthy informers, under constant writes", *lag)
            with controllers.relay.stalled():
                step("Their connection is stalled", *lag, expect=1)
            step("And released", *lag)

        shop.workload("Deployment", "web", replicas=3)
        plane.api.patch(shop.pods(3)[0], {"metadata": {"finalizers": [HOLD]}})
        step("What a Deployment owns", "owners", "tree", "deploy/web", "-n", "shop")
        preview = ("delete", "deploy/web", "-n", "shop", "--cascade=foreground", "--dry-run")
        step("What deleting it would do", *preview)

        legacy = stuck_namespace(plane.api, "legacy")
        eventually(lambda: plane.api.get(legacy.namespace)["status"].get("conditions"))
        step("A namespace that will not go", "finalizers", "ns/legacy", expect=1)
        step("Its repair", "finalizers", "ns/legacy", "--patch", "--yes")
    print("\nThe sandbox is stopped and removed.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
