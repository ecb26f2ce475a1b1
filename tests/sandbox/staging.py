"""Objects to stage faults with."""

import datetime
import secrets

from tests.sandbox.api import ApiFailure, collection_path, plural_of
from tests.sandbox.processes import eventually

HOLD = "example.com/hold"
CONTAINERS = [{"name": "main", "image": "never.invalid/never"}]


def unique(prefix):
    return f"{prefix}-{secrets.token_hex(3)}"


def name_of(body):
    return body["metadata"]["name"]


def uid_of(body):
    return body["metadata"]["uid"]


def timestamp(ago=0, micro=False):
    moment = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=ago)
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ" if micro else "%Y-%m-%dT%H:%M:%SZ")


def seconds_pass(seconds):
    """For rules about the age of a write, which is dated to the second."""
    start = timestamp()
    eventually(lambda: timestamp(ago=seconds) > start)


def owned_by(owner, block=False, **changes):
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": name_of(owner),
        "uid": uid_of(owner),
        "blockOwnerDeletion": block,
    } | changes


def template(app, **spec):
    return {"metadata": {"labels": {"app": app}}, "spec": {"containers": CONTAINERS, **spec}}


def definition_spec(group, kind="Widget", scope="Namespaced", status=False, **names):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    if status:
        version["subresources"] = {"status": {}}
    names = {"kind": kind, "plural": plural_of(kind), **names}
    return {"group": group, "scope": scope, "names": names, "versions": [version]}


class Stage:
    """Creates objects in a namespace of its own."""

    def __init__(self, api, name=None):
        self.api, self.name = api, name or unique("test")
        self.namespace = self.cluster_object("v1", "Namespace", self.name)

    def cluster_object(self, version, kind, name, *, owners=(), finalizers=(), meta=None, **fields):
        metadata = {"name": name, "ownerReferences": list(owners), "finalizers": list(finalizers)}
        body = {"apiVersion": version, "kind": kind, "metadata": metadata | (meta or {}), **fields}
        return self.api.create(body)

    def make(self, version, kind, name, meta=None, **fields):
        meta = {"namespace": self.name} | (meta or {})
        return self.cluster_object(version, kind, name, meta=meta, **fields)

    def config_map(self, name, **fields):
        return self.make("v1", "ConfigMap", name, **fields)

    def stuck(self, name, finalizers=(HOLD,), kind="ConfigMap", **fields):
        body = self.make("v1", kind, name, finalizers=finalizers, **fields)
        self.api.delete(body)
        return body

    def cluster_role(self, rules=(), **fields):
        version = "rbac.authorization.k8s.io/v1"
        return self.cluster_object(
            version, "ClusterRole", unique("role"), rules=list(rules), **fields
        )

    def node(self, ready=True, labels=None, name=None, **status):
        node = self.cluster_object("v1", "Node", name or unique("node"), meta={"labels": labels})
        condition = {
            "type": "Ready",
            "status": "True" if ready else "Unknown",
            "lastHeartbeatTime": timestamp(0 if ready else 3 * 3600),
            "lastTransitionTime": timestamp(3 * 3600),
        }
        addresses = [{"type": "InternalIP", "address": "127.0.0.1"}]
        return self.api.set_status(node, conditions=[condition], addresses=addresses, **status)

    def pod(self, name, node=None, claim=None, grace=1, spec=None, **fields):
        spec = {"containers": CONTAINERS, "terminationGracePeriodSeconds": grace} | (spec or {})
        if node:
            spec["nodeName"] = name_of(node)
        if claim:
            spec["volumes"] = [
                {"name": "data", "persistentVolumeClaim": {"claimName": name_of(claim)}}
            ]
        return self.make("v1", "Pod", name, spec=spec, **fields)

    def workload(self, kind, name, replicas=1, **fields):
        spec = {"selector": {"matchLabels": {"app": name}}, "template": template(name)}
        return self.make("apps/v1", kind, name, spec=spec | {"replicas": replicas}, **fields)

    def pods(self, count):
        def listed():
            items = self.api.call("GET", f"/api/v1/namespaces/{self.name}/pods")["items"]
            return len(items) == count and [{"apiVersion": "v1", "kind": "Pod"} | p for p in items]

        return eventually(listed, f"{count} pods")

    def bound_volume(self, claim_name="data", reclaim="Retain"):
        """A PersistentVolume and the claim bound to it."""
        return self.bound_volumes([claim_name], reclaim)[0]

    def bound_volumes(self, claim_names, reclaim="Retain"):
        """All at once, since a binding can wait for the controller's next round."""
        common = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}

        def volume():
            source = {"csi": {"driver": "disk.example.com", "volumeHandle": unique("disk")}}
            spec = common | source | {"capacity": {"storage": "1Gi"}}
            spec["persistentVolumeReclaimPolicy"] = reclaim
            return self.cluster_object("v1", "PersistentVolume", unique("volume"), spec=spec)

        def claim(name, volume):
            request = {"volumeName": name_of(volume), "resources": {"requests": {"storage": "1Gi"}}}
            return self.make("v1", "PersistentVolumeClaim", name, spec=common | request)

        def all_are(phase, bodies):
            return all(self.api.get(each)["status"].get("phase") == phase for each in bodies)

        volumes = [volume() for _ in claim_names]
        eventually(lambda: all_are("Available", volumes))
        claims = list(map(claim, claim_names, volumes))
        eventually(lambda: all_are("Bound", claims), "the binding")
        return list(zip(volumes, claims, strict=True))

    def definition(
        self,
        kind="Widget",
        group=None,
        scope="Namespaced",
        wait=True,
        status=False,
        meta=None,
        **names,
    ):
        group = group or f"{unique('g')}.example.com"
        spec = definition_spec(group, kind, scope, status, **names)
        definition = self.cluster_object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            f"{plural_of(kind)}.{group}",
            meta=meta,
            spec=spec,
        )
        path = collection_path({"apiVersion": f"{group}/v1", "kind": kind, "metadata": {}})
        if wait:
            eventually(lambda: self.api.call("GET", path), "the new type", ignoring=ApiFailure)
        return definition

    def custom(self, definition, name, **fields):
        spec = definition["spec"]
        return self.make(f"{spec['group']}/v1", spec["names"]["kind"], name, **fields)

    def wait_for_the_collector_to_learn(self, definition):
        """It looks for new types every 30 s, and strands what a type owned that went before."""
        nobody = {"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": "none"}
        self.api.wait_gone(self.custom(definition, unique("canary"), owners=[nobody]))

    def user(self, rules, everywhere=False):
        """The name of a new user, to pass to --as, who may do only what the rules allow."""
        rbac, user = "rbac.authorization.k8s.io", unique("user")
        role = self.cluster_role(rules)
        binding = {
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": name_of(role)},
            "subjects": [{"apiGroup": rbac, "kind": "User", "name": user}],
        }
        self.make(
            f"{rbac}/v1", "ClusterRoleBinding" if everywhere else "RoleBinding", user, **binding
        )
        return user


def allow(verbs, resources, groups=""):
    return {"verbs": verbs.split(), "resources": resources.split(), "apiGroups": groups.split(",")}
