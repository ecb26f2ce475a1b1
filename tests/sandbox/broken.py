"""`make example`: a cluster with the demo's faults all at once, and the snapshot of it."""

import shutil
import time

from tests.manual.generate import ROOT
from tests.sandbox import outages
from tests.sandbox.operators import Installation
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.running import Kstale
from tests.sandbox.staging import HOLD, Stage
from tests.sandbox.workloads import bind, make_ready

EXAMPLE = ROOT / "examples" / "broken-cluster.tar.gz"
# Only what has been deleting for a minute counts as stuck.
_STUCK_AFTER = 65


def stuck_namespace(api, name):
    """A namespace that waits for a custom resource whose operator is gone."""
    stage = Stage(api, name)
    bucket = stage.custom(stage.definition("Bucket", "example.com"), "invoices", spec={"size": 1})
    api.patch(bucket, {"metadata": {"finalizers": [HOLD]}}, "?fieldManager=bucket-operator")
    api.delete_namespace(stage.namespace)
    api.wait_deleting(bucket)
    return stage


def blocked_deployment(stage):
    quota = stage.make("v1", "ResourceQuota", "team", spec={"hard": {"pods": "0"}})
    eventually(lambda: stage.api.get(quota)["status"].get("used"))
    deployment = stage.workload("Deployment", "api", replicas=3)
    eventually(lambda: "ReplicaFailure" in str(stage.api.get(deployment)))


def ignored_widget(stage):
    """Returns its operator, whose Lease ran out hours ago."""
    operator = Installation(stage.api, group="shop.test", name="shop-operator")
    operator.lease(age=3 * 3600)
    widget = stage.custom(operator.definition, "cart", spec={"size": 1})
    stage.api.set_status(widget, observedGeneration=1)
    stage.api.patch(widget, {"spec": {"size": 2}})
    return operator


def held_deployment(stage):
    stage.workload("Deployment", "web", replicas=3)
    stage.api.patch(stage.pods(3)[0], {"metadata": {"finalizers": [HOLD]}})


def break_cluster(api):
    stuck_namespace(api, "legacy")
    orders = Stage(api, "orders")
    blocked_deployment(orders)
    held_deployment(Stage(api, "shop"))
    return ignored_widget(orders)


def main():
    with ControlPlane() as plane:
        plane.api.agent = "deployer"
        operator = break_cluster(plane.api)
        store = Stage(plane.api, "store")
        outages.dead_node(store, ("cart", "checkout", "search"), replicas=5, name="worker-2")
        outages.selects_nothing(store)
        # No scheduler runs, which would be one more fault.
        spare = store.node(name="worker-1")
        for pod in plane.api.call("GET", "/api/v1/pods?fieldSelector=spec.nodeName=")["items"]:
            bind(plane.api, pod := pod | {"apiVersion": "v1", "kind": "Pod"}, spare)
            make_ready(plane.api, pod)
        # This one runs out in 10 s. The status that was just written would pass for a sign of life.
        operator.lease(age=290)
        time.sleep(_STUCK_AFTER)
        result = Kstale(plane.folder, plane.kubeconfig)("snapshot", EXAMPLE.name, "-A")
        print(result.text)
        EXAMPLE.parent.mkdir(exist_ok=True)
        shutil.copyfile(plane.folder / EXAMPLE.name, EXAMPLE)


if __name__ == "__main__":
    main()
