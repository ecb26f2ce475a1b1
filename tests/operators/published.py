"""Published operators, under their own charts' roles, each behind a proxy that can hold a watch."""

import subprocess

from tests.sandbox.api import path_of
from tests.sandbox.kubelet import Kubelet
from tests.sandbox.pod_runner import set_phase
from tests.sandbox.processes import eventually, free_port
from tests.sandbox.servers import HeldWatches
from tests.sandbox.staging import Stage, name_of
from tests.sandbox.tools import kro_chart, kro_program, program, python_prefix
from tests.sandbox.workloads import pods_in

# A Lease's holder begins with the host's name, which in a cluster is the Pod's.
_AS_HOST = (
    "unshare",
    "--user",
    "--map-root-user",
    "--uts",
    "sh",
    "-c",
    'hostname "$0" && exec "$@"',
)


class Published:
    """An operator's manifests in the cluster, and its program on loopback under their account."""

    def __init__(self, plane, name, manifests):
        self.plane, self.api, self.name = plane, plane.api, name
        self.home = Stage(plane.api, f"{name}-system")
        path = plane.folder / f"{name}.yaml"
        path.write_text(manifests)
        words = ["--kubeconfig", plane.kubeconfig, "-n", self.home.name, "create", "-f", path]
        subprocess.run([program("kubectl"), *words], check=True, capture_output=True)
        (self.pod,) = eventually(lambda: pods_in(self.api, self.home.name))
        self.kubelet = plane.cleanup.enter_context(Kubelet(plane))
        self.kubelet.place(self.home, self.pod)
        set_phase(self.api, self.pod)
        self.workload = self.pod["metadata"]["ownerReferences"][0]["name"].rpartition("-")[0]
        self.watches = plane.cleanup.enter_context(HeldWatches(plane))

    def start(self, command, sign_of_life):
        account = {"namespace": self.home.name, "name": self.pod["spec"]["serviceAccountName"]}
        path = path_of({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
        token = self.api.call("POST", f"{path}/token", request)["status"]["token"]
        kubeconfig = self.plane.write_kubeconfig(
            self.name, user={"token": token}, server=self.watches.url
        )
        environment = {"KUBECONFIG": str(kubeconfig), "HOME": str(self.plane.folder)}
        self.process = self.plane.process(
            self.name, [*_AS_HOST, name_of(self.pod), *command], environment
        )
        self.kubelet.logs[name_of(self.pod)] = self.process.log
        self.process.start(lambda: sign_of_life in self.process.log.read_text())
        return self


def _rendered(plane, name, chart):
    words = ["template", name, chart, "--include-crds", "--namespace", f"{name}-system"]
    words += ["--kubeconfig", plane.kubeconfig]
    return subprocess.run(
        [program("helm"), *words], check=True, capture_output=True, text=True
    ).stdout


def start_kro(plane):
    kro = Published(plane, "kro", _rendered(plane, "kro", kro_chart()))
    kro.metrics_port = kro.kubelet.ports[name_of(kro.pod)] = free_port()
    flags = [
        "--leader-elect",
        f"--leader-election-namespace={kro.home.name}",
        f"--metrics-bind-address=127.0.0.1:{kro.metrics_port}",
        "--health-probe-bind-address=0",
    ]
    return kro.start([kro_program(), *flags], "Starting workers")


def start_dask(plane):
    prefix = python_prefix("dask-kubernetes==2026.3.0", "kopf==1.45.2", "kr8s==0.20.15")
    (chart,) = prefix.glob("lib/*/site-packages/dask_kubernetes/operator/deployment/helm/dask-*")
    dask = Published(plane, "dask", _rendered(plane, "dask", chart))
    module = ("-m", "dask_kubernetes.operator.controller")
    command = [prefix / "bin/kopf", "run", *module, "--all-namespaces", "--verbose"]
    return dask.start(command, "watch-stream for daskjobs")
