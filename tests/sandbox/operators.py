"""An operator's installation under names that say nothing, and real programs to run in it."""

import secrets
from pathlib import Path

from tests.sandbox.api import path_of, plural_of
from tests.sandbox.processes import eventually, free_port
from tests.sandbox.running import BIN
from tests.sandbox.staging import CONTAINERS, Stage, allow, name_of, template, timestamp
from tests.sandbox.tools import operator_program

RBAC = "rbac.authorization.k8s.io"


def nonsense():
    return "x" + secrets.token_hex(4)


class Installation:
    """A CRD, a ServiceAccount with its rights, and a Deployment whose Pod is marked Ready."""

    def __init__(
        self,
        api,
        rights="widgets widgets/status",
        arguments=(),
        group=None,
        name=None,
        account=None,
        kind="Widget",
    ):
        self._containers = [CONTAINERS[0] | {"args": list(arguments)}]
        self.api, self.home = api, Stage(api, name or nonsense())
        self.group, self.key = group or f"{nonsense()}.test", f"{nonsense()}.test/{nonsense()}"
        self.type = f"{plural_of(kind)}.{self.group}"
        self.definition = self.home.definition(kind, group=self.group, status=True)
        self.account = self.home.make("v1", "ServiceAccount", account or nonsense())
        self.labels = {"app.kubernetes.io/instance": nonsense()}
        self.binding = self.grant(
            [allow("get list watch update patch", rights, self.group)], labels=self.labels
        )
        self.grant([allow("*", "events"), allow("*", "leases", "coordination.k8s.io")])
        self.deployment, self.pod = self.deploy(name or nonsense(), labels=self.labels)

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
        pod = template(
            name, serviceAccountName=name_of(account or self.account), containers=self._containers
        )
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

    def lease(self, age, name=None):
        spec = {
            "holderIdentity": f"{name_of(self.pod)}_1f0c",
            "renewTime": timestamp(age, micro=True),
            "leaseDurationSeconds": 300,
        }
        return self.home.make("coordination.k8s.io/v1", "Lease", name or nonsense(), spec=spec)

    def stuck(self, stage, name, **fields):
        widget = stage.custom(self.definition, name, finalizers=[self.key], **fields)
        self.api.delete(widget)
        return widget


def operator_process(
    plane, framework, *, account, pod, group, key, watched, metrics="0", server=None
):
    """The process, not yet started, and the folder where it keeps a file for each Widget."""
    home, name = account["metadata"]["namespace"], nonsense()
    request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
    token = plane.api.call("POST", f"{path_of(account)}/token", request)["status"]["token"]
    kubeconfig = plane.write_kubeconfig(name, user={"token": token}, server=server or plane.url)
    store = plane.folder / f"{name}-store"
    store.mkdir()
    if framework == "kopf":
        script = Path(__file__).with_name("kopf_operator.py")
        command = [BIN / "kopf", "run", "--standalone", "--namespace", watched, script]
    else:
        flags = {
            "group": group,
            "finalizer": key,
            "namespace": home,
            "lease": nonsense(),
            "pod": pod,
            "store": store,
            "metrics-bind-address": metrics,
        }
        command = [operator_program(), *(f"-{flag}={value}" for flag, value in flags.items())]
    environment = {"KUBECONFIG": kubeconfig, "GROUP": group, "HOME": plane.folder, "STORE": store}
    return plane.process(name, command, {k: str(v) for k, v in environment.items()}), store


class Operator(Installation):
    """With kopf or controller-runtime running on loopback, under the ServiceAccount's token."""

    def __init__(self, plane, framework, stage, server=None):
        self.metrics_port = free_port()
        super().__init__(plane.api, arguments=[f"--metrics-bind-address=:{self.metrics_port}"])
        self._stage = stage
        self.metrics_url = f"http://127.0.0.1:{self.metrics_port}/metrics"
        self.process, self.store = operator_process(
            plane,
            framework,
            account=self.account,
            pod=name_of(self.pod),
            group=self.group,
            key=self.key,
            watched=stage.name,
            metrics=f"127.0.0.1:{self.metrics_port}",
            server=server,
        )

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

    def settled_widget(self, name, **fields):
        widget = self.widget(name, spec={"size": 1}, **fields)
        eventually(lambda: self.api.get(widget).get("status", {}).get("observedGeneration"))
        return widget
