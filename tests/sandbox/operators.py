"""An operator's installation under names that say nothing, and real programs to run in it."""

import secrets
from pathlib import Path

from tests.sandbox.api import path_of
from tests.sandbox.processes import eventually
from tests.sandbox.running import BIN
from tests.sandbox.staging import Stage, allow, name_of, template, timestamp
from tests.sandbox.tools import operator_program

RBAC = "rbac.authorization.k8s.io"


def nonsense():
    return "x" + secrets.token_hex(4)


class Installation:
    """A CRD, a ServiceAccount with its rights, and a Deployment whose Pod is marked Ready."""

    def __init__(self, api, rights="widgets widgets/status"):
        self.api, self.home = api, Stage(api, nonsense())
        self.group, self.key = f"{nonsense()}.test", f"{nonsense()}.test/{nonsense()}"
        self.type = f"widgets.{self.group}"
        self.definition = self.home.definition(group=self.group, status=True)
        self.account = self.home.make("v1", "ServiceAccount", nonsense())
        self.labels = {"app.kubernetes.io/instance": nonsense()}
        self.binding = self.grant(
            [allow("get list watch update patch", rights, self.group)], labels=self.labels
        )
        self.grant([allow("*", "events"), allow("*", "leases", "coordination.k8s.io")])
        self.deployment, self.pod = self.deploy(nonsense(), labels=self.labels)

    def grant(self, rules, account=None, labels=None):
        role = self.home.cluster_role(rules, meta={"labels": labels})
        subject = {
            "kind": "ServiceAccount",
            "name": name_of(account or self.account),
            "namespace": self.home.name,
        }
        reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name_of(role)}
        return self.home.cluster_object(
            f"{RBAC}/v1", "ClusterRoleBinding", nonsense(), roleRef=reference, subjects=[subject]
        )

    def deploy(self, name, account=None, labels=None):
        """The Deployment and its Pod."""
        pod = template(name, serviceAccountName=name_of(account or self.account))
        spec = {"selector": {"matchLabels": {"app": name}}, "template": pod}
        deployment = self.home.make(
            "apps/v1", "Deployment", name, meta={"labels": labels}, spec=spec
        )
        path = f"/api/v1/namespaces/{self.home.name}/pods?labelSelector=app={name}"
        (made,) = eventually(lambda: self.api.call("GET", path)["items"])
        made |= {"apiVersion": "v1", "kind": "Pod"}
        self.set_ready(deployment, made, True)
        return deployment, made

    def set_ready(self, deployment, pod, ready):
        self.api.set_status(
            pod, phase="Running", conditions=[{"type": "Ready", "status": str(ready)}]
        )
        eventually(lambda: bool(self.api.get(deployment)["status"].get("readyReplicas")) == ready)

    def scale_to_zero(self):
        self.api.patch(self.deployment, {"spec": {"replicas": 0}})
        eventually(lambda: not self.api.get(self.deployment)["status"].get("readyReplicas"))

    def uninstall(self):
        """As so often, its roles and its CRD stay."""
        self.api.delete(self.deployment)
        self.api.wait_gone(self.deployment, self.pod)

    def lease(self, age):
        spec = {
            "holderIdentity": f"{name_of(self.pod)}_1f0c",
            "renewTime": timestamp(age, micro=True),
            "leaseDurationSeconds": 300,
        }
        return self.home.make("coordination.k8s.io/v1", "Lease", nonsense(), spec=spec)

    def stuck(self, stage, name, **fields):
        widget = stage.custom(self.definition, name, finalizers=[self.key], **fields)
        self.api.delete(widget)
        return widget


class Operator(Installation):
    """With kopf or controller-runtime running on loopback, under the ServiceAccount's token."""

    def __init__(self, plane, framework, stage):
        super().__init__(plane.api)
        self._stage = stage
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
        token = self.api.call("POST", f"{path_of(self.account)}/token", request)["status"]["token"]
        kubeconfig = plane.write_kubeconfig(self.home.name, user={"token": token})
        if framework == "kopf":
            script = Path(__file__).with_name("kopf_operator.py")
            command = [BIN / "kopf", "run", "--standalone", "--namespace", stage.name, script]
        else:
            flags = {
                "group": self.group,
                "finalizer": self.key,
                "namespace": self.home.name,
                "lease": nonsense(),
                "pod": name_of(self.pod),
            }
            command = [operator_program(), *(f"-{name}={value}" for name, value in flags.items())]
        environment = {
            "KUBECONFIG": str(kubeconfig),
            "GROUP": self.group,
            "HOME": str(plane.folder),
        }
        self.process = plane.process(self.home.name, command, environment)

    def __enter__(self):
        canary = self._stage.custom(self.definition, "canary", spec={})
        self.process.start(lambda: self.api.get(canary)["metadata"].get("finalizers"))
        return self

    def __exit__(self, *_):
        self.process.stop()

    def widget(self, name, **fields):
        """One that the operator has put its finalizer on."""
        widget = self._stage.custom(self.definition, name, **{"spec": {}} | fields)
        eventually(lambda: self.api.get(widget)["metadata"].get("finalizers"), "the finalizer")
        return widget
