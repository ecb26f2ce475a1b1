"""Objects for kro and dask-kubernetes to serve."""

from tests.sandbox.api import ApiFailure
from tests.sandbox.processes import eventually
from tests.sandbox.staging import CONTAINERS, timestamp, unique

KRO, DASK = "kro.run/v1alpha1", "kubernetes.dask.org/v1"


def wait_for(api, body, is_done, what):
    return eventually(lambda: is_done((api.get(body) or {}).get("status") or {}), what)


def graph_definition(kind, settings="first"):
    """A ResourceGraphDefinition of a type whose objects each get a Deployment and a ConfigMap."""
    name, labels = "${schema.metadata.name}", {"app": "${schema.metadata.name}"}
    spec = {
        "replicas": "${schema.spec.replicas}",
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": CONTAINERS}},
    }
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": spec,
    }
    config = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name},
        "data": {"is": settings},
    }
    is_ready = "${deployment.status.availableReplicas == deployment.spec.replicas}"
    schema = {
        "apiVersion": "v1alpha1",
        "kind": kind,
        "spec": {"replicas": "integer | default=1"},
        "status": {"availableReplicas": "${deployment.status.availableReplicas}"},
    }
    resources = [
        {"id": "deployment", "template": deployment, "readyWhen": [is_ready]},
        {"id": "config", "template": config},
    ]
    return {
        "apiVersion": KRO,
        "kind": "ResourceGraphDefinition",
        "metadata": {"name": kind.lower()},
        "spec": {"schema": schema, "resources": resources},
    }


def active_definition(api, kind):
    made = api.create(graph_definition(kind))
    wait_for(api, made, lambda status: status.get("state") == "Active", f"the type {kind}")
    return made


def web_app(stage, name, settled=True):
    made = eventually(
        lambda: stage.make(KRO, "WebApp", name, spec={"replicas": 1}), ignoring=ApiFailure
    )
    if settled:
        wait_for(stage.api, made, lambda status: status.get("state") == "ACTIVE", f"webapp/{name}")
    return made


def cluster_spec(name):
    selector = {"dask.org/cluster-name": name, "dask.org/component": "scheduler"}
    ports = [{"name": "tcp-comm", "protocol": "TCP", "port": 8786, "targetPort": "tcp-comm"}]
    service = {"type": "ClusterIP", "selector": selector, "ports": ports}
    listening = [CONTAINERS[0] | {"ports": [{"name": "tcp-comm", "containerPort": 8786}]}]
    return {
        "worker": {"replicas": 1, "spec": {"containers": CONTAINERS}},
        "scheduler": {"spec": {"containers": listening}, "service": service},
    }


def dask_cluster(stage, name, settled=True):
    made = stage.make(DASK, "DaskCluster", name, spec=cluster_spec(name))
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"namespace": stage.name, "name": f"{name}-scheduler"},
    }

    def is_running(status):
        # Two of its handlers race, and "Pending" can overwrite "Running". A change of the Service
        # has it write that again.
        if status.get("phase") == "Pending":
            poke = {"type": "Poked", "status": "True", "reason": "Test", "message": unique("at")}
            stage.api.set_status(service, conditions=[poke | {"lastTransitionTime": timestamp()}])
        return status.get("phase") == "Running"

    if settled:
        wait_for(stage.api, made, is_running, f"daskcluster/{name}")
    return made


def dask_job(stage, name, settled=True):
    spec = {"job": {"spec": {"containers": CONTAINERS}}, "cluster": {"spec": cluster_spec(name)}}
    made = stage.make(DASK, "DaskJob", name, spec=spec)
    if settled:
        wait_for(
            stage.api, made, lambda status: status.get("jobStatus") == "Running", f"job {name}"
        )
    return made
