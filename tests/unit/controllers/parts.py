"""The parts of an operator's installation, in memory."""

from tests.sandbox.staging import allow
from tests.unit.in_memory import (
    ago,
    body,
)

KEY = "q7.test/x"
WIDGET = body("Widget", "w", KEY, deleted=600)
WRITES = "widgets widgets/status"


def role(name, resources=WRITES, verbs="list watch patch", group="acme.io", **fields):
    return body("ClusterRole", name, rules=[allow(verbs, resources, group)], **fields)


def bound(account, role_name=None, **settings):
    """A role and its binding."""
    name = role_name or f"role-of-{account}"
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": "ops"}]
    binding = body(
        "ClusterRoleBinding",
        f"{name}-{account}",
        roleRef={"kind": "ClusterRole", "name": name},
        subjects=subjects,
    )
    return [role(name, **settings), binding]


def deployment(name, account="default", ready=1, image="img", **fields):
    pod_spec = {
        "serviceAccountName": account,
        "containers": [{"name": "c", "image": f"r.test/{image}:1"}],
    }
    written = {"managedFields": [{"manager": "kube-controller-manager", "time": ago(100)}]}
    meta = written | {"generation": 1} | fields.pop("meta", {})
    return body(
        "Deployment",
        name,
        namespace="ops",
        meta=meta,
        spec={"template": {"spec": pod_spec}},
        status={"readyReplicas": ready, "updatedReplicas": 1, "observedGeneration": 1},
        **fields,
    )


def idle(name, account):
    made = deployment(name, account, ready=0)
    return made | {"spec": made["spec"] | {"replicas": 0}, "status": {"observedGeneration": 1}}


def lease(holder, age, name=None, namespace="ops"):
    spec = {
        "holderIdentity": f"{holder}-7d9c-x2x_1f0c",
        "renewTime": ago(age),
        "leaseDurationSeconds": 15,
    }
    return body("Lease", name or f"{holder}-{age}", namespace=namespace, spec=spec)


def event(age, reporter="manager", kind="Warning", message="it failed"):
    return body(
        "Event",
        f"e-{age}",
        involvedObject={"uid": "w"},
        type=kind,
        reason="Failed",
        message=message,
        lastTimestamp=ago(age),
        source={"component": reporter},
    )


def written(name, age, manager="manager", **entry):
    entry = {"manager": manager, "time": ago(age), "subresource": "status"} | entry
    return body("Widget", name, meta={"managedFields": [entry]})


def wrote(manager, age, *paths):
    """An entry of managedFields. Paths are such as "status.conditions"."""
    fields = {}
    for path in paths:
        place = fields
        for key in path.split("."):
            place = place.setdefault(f"f:{key}", {})
    subresource = "status" if fields.keys() == {"f:status"} else ""
    return {"manager": manager, "time": ago(age), "subresource": subresource, "fieldsV1": fields}


def widget(name, *writes, generation=1, status=None, finalizers=(), deleted=None, **meta):
    meta = {
        "generation": generation,
        "creationTimestamp": ago(9000),
        "managedFields": writes,
    } | meta
    spec = {"size": generation}
    return body("Widget", name, *finalizers, deleted=deleted, meta=meta, spec=spec, status=status)


def answered(name, age, manager="manager", **fields):
    """A Widget whose controller has recorded its first generation."""
    write = wrote(manager, age, "status.observedGeneration")
    return widget(name, write, status={"observedGeneration": 1}, **fields)
