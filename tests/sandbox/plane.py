"""etcd, kube-apiserver, kube-controller-manager and kube-scheduler on free loopback ports."""

import base64
import contextlib
import secrets
import subprocess
import tempfile
from pathlib import Path

import urllib3
import yaml

from tests.sandbox.api import Api, ApiFailure
from tests.sandbox.etcd_relay import EtcdRelay
from tests.sandbox.issuer import CLIENT, Issuer
from tests.sandbox.pki import Authority
from tests.sandbox.processes import Process, eventually, free_port
from tests.sandbox.relay import Relay
from tests.sandbox.servers import HeldWatches
from tests.sandbox.tools import program

NOT_UP = (OSError, ApiFailure, urllib3.exceptions.HTTPError)
# No kubelet renews the Nodes, so these two would mark them dead and evict their Pods.
_CONTROLLERS = "*,-node-lifecycle-controller,-taint-eviction-controller"
# A third more memory, for a fifth less CPU.
_GO_RUNTIME = {"GOGC": "300"}


class ControlPlane:
    def __init__(
        self,
        *,
        manager=True,
        leader_election=True,
        stallable=(),
        oidc=False,
        holdable=False,
        manager_flags=None,
    ):
        """`stallable` names types, such as apps/deployments or /pods, for `watch_caches`.

        With `holdable`, `manager_watches` can hold the controller-manager's watch of one type.
        """
        self._holdable, self._manager_flags = holdable, manager_flags or {}
        self._stallable, self._with_issuer = stallable, oidc
        self._with_manager, self._leader_election = manager, leader_election
        self.cleanup = contextlib.ExitStack()

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.cleanup.close()
            raise
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def _start(self):
        folder = tempfile.TemporaryDirectory(prefix="kstale-sandbox-")
        self.folder = Path(self.cleanup.enter_context(folder))
        self.authority = Authority(self.folder)
        self.serving = self.authority.issue("server")
        self.tokens = {user: secrets.token_hex(16) for user in ("admin", "manager", "guest")}
        self.port, self.manager_port = free_port(), free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.api = Api(self.url, self.authority.certificate, self.tokens["admin"])
        self.kubeconfig = self.write_kubeconfig("kubeconfig")
        self._signing_key = self.authority.issue("service-accounts")[1]
        if self._with_issuer:
            self.issuer = self.cleanup.enter_context(Issuer(self.authority))
        self._etcd_port = self._start_etcd()
        self.watch_caches = {name: self._etcd_relay() for name in self._stallable}
        self._api_server = self._define_api_server(self.port, self.watch_caches)
        self.start_api_server()
        if self._holdable:
            self.manager_watches = self.cleanup.enter_context(HeldWatches(self))
        self.manager_relay = Relay(self.manager_watches.port if self._holdable else self.port)
        self.cleanup.callback(self.manager_relay.close)
        self._manager = self._define_manager(self.manager_port)
        if self._with_manager:
            self.start_manager()

    def process(self, name, command, env=None):
        process = Process(command, self.folder / f"{name}.log", _GO_RUNTIME | (env or {}))
        self.cleanup.callback(process.stop)
        return process

    def write_kubeconfig(self, name, *, user=None, namespace=None, **cluster):
        cluster = {"server": self.url, "certificate-authority": str(self.authority.certificate)} | {
            key.replace("_", "-"): value for key, value in cluster.items()
        }
        context = {"cluster": "sandbox", "user": "user", "namespace": namespace}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "user", "user": user or {"token": self.tokens["admin"]}}],
            "contexts": [{"name": "sandbox", "context": context}],
        }
        path = self.folder / name
        path.write_text(yaml.safe_dump(document))
        return path

    def kubectl(self, *words, stdin=None):
        command = [program("kubectl"), "--kubeconfig", self.kubeconfig, *words]
        environment = {"HOME": str(self.folder)}
        done = subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout

    def start_api_server(self):
        self._api_server.start(lambda: self.api.call("GET", "/readyz") == "ok", NOT_UP)
        eventually(lambda: self.api.call("GET", "/api/v1/namespaces/default"), ignoring=NOT_UP)

    def stop_api_server(self):
        self._api_server.stop()

    def encrypt_secrets(self):
        """Restart the API server with a new key for Secrets, and without the last one."""
        key = {
            "name": secrets.token_hex(4),
            "secret": base64.b64encode(secrets.token_bytes(32)).decode(),
        }
        rule = {
            "resources": ["secrets"],
            "providers": [{"aescbc": {"keys": [key]}}, {"identity": {}}],
        }
        head = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration"}
        path = self.folder / "encryption.yaml"
        path.write_text(yaml.safe_dump(head | {"resources": [rule]}))
        self.stop_api_server()
        self._api_server = self._define_api_server(
            self.port, {}, {"encryption-provider-config": path}
        )
        # It never gets ready while it cannot list every Secret.
        self._api_server.start(lambda: self.api.call("GET", "/api/v1/namespaces/default"), NOT_UP)

    def start_manager(self):
        # The collector starts last, so the manager is up once it has removed an ownerless object.
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": "none"}
        metadata = {"generateName": "canary-", "namespace": "default", "ownerReferences": [owner]}
        canary = self.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
        self._manager.start(lambda: not self.api.get(canary), NOT_UP)

    def stop_manager(self):
        self._manager.stop()

    @contextlib.contextmanager
    def manager_stopped(self):
        self.stop_manager()
        try:
            yield
        finally:
            self.start_manager()

    @contextlib.contextmanager
    def manager_with(self, ready=None, **flags):
        """The controller-manager, restarted with other flags, and afterwards with its own."""
        usual = self._manager
        self.stop_manager()
        self._manager = self._define_manager(self.manager_port, _dashed(flags))
        try:
            self._forget_the_leader()
            self._manager.start(ready, NOT_UP) if ready else self.start_manager()
            yield
        finally:
            self.stop_manager()
            self._forget_the_leader()
            self._manager = usual
            self.start_manager()

    def _forget_the_leader(self):
        """Or the next one would wait for the Lease to run out."""
        leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
        with contextlib.suppress(ApiFailure):
            self.api.call("DELETE", f"{leases}/kube-controller-manager")

    @contextlib.contextmanager
    def another_api_server(self, **flags):
        """The port of a second one on the same etcd. Its caches cannot be stalled."""
        port = free_port()
        api = Api(f"https://127.0.0.1:{port}", self.authority.certificate, self.tokens["admin"])
        with self._define_api_server(port, {}, _dashed(flags)).running(
            lambda: api.call("GET", "/readyz") == "ok", NOT_UP
        ):
            yield port

    @contextlib.contextmanager
    def standby_manager(self):
        """The port of a second controller-manager."""
        port = free_port()
        with self._define_manager(port).running(
            lambda: "leader_election" in self.metrics(port), NOT_UP
        ):
            yield port

    @contextlib.contextmanager
    def scheduler(self, server=None, leader_election=False):
        """Its port. Only the tests that ask have one, as the others place Pods themselves."""
        port = free_port()
        flags = self._component_flags(port) | {
            "kubeconfig": self.write_kubeconfig(f"scheduler-{port}", server=server or self.url),
            "leader-elect": str(leader_election).lower(),
        }
        process = self.process("scheduler", _command("kube-scheduler", flags))
        with process.running(lambda: self.metrics(port, "/readyz") == "ok", NOT_UP):
            yield port

    def metrics(self, port, path="/metrics"):
        url = f"https://127.0.0.1:{port}"
        return Api(url, self.authority.certificate, self.tokens["admin"]).call("GET", path)

    def _etcd_relay(self):
        relay = EtcdRelay(self._etcd_port)
        self.cleanup.callback(relay.close)
        return relay

    def _start_etcd(self):
        port = free_port()
        url, peer = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
        flags = {
            "data-dir": self.folder / "etcd",
            "listen-client-urls": url,
            "advertise-client-urls": url,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
            "unsafe-no-fsync": "true",
        }
        self.process("etcd", _command("etcd", flags)).start(
            lambda: urllib3.request("GET", f"{url}/health", retries=False).status == 200, NOT_UP
        )
        return port

    def _define_api_server(self, port, relays, changes=None):
        groups = {"admin": "system:masters", "manager": "system:masters", "guest": "guests"}
        tokens = self.folder / "tokens.csv"
        tokens.write_text("".join(f"{t},{u},{u},{groups[u]}\n" for u, t in self.tokens.items()))
        flags = self._serving_flags(port) | {
            "etcd-servers": f"http://127.0.0.1:{self._etcd_port}",
            "advertise-address": "127.0.0.1",
            "client-ca-file": self.authority.certificate,
            "token-auth-file": tokens,
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://kubernetes.sandbox",
            "service-account-key-file": self._signing_key,
            "service-account-signing-key-file": self._signing_key,
            "service-cluster-ip-range": "127.77.0.0/16",
            "endpoint-reconciler-type": "none",
            "kubelet-preferred-address-types": "InternalIP",
            "disable-admission-plugins": "ServiceAccount",
        }
        if self._with_issuer:
            flags |= {
                "oidc-issuer-url": self.issuer.url,
                "oidc-ca-file": self.authority.certificate,
                "oidc-client-id": CLIENT,
                "oidc-groups-claim": "groups",
            }
        if relays:
            flags["etcd-servers-overrides"] = ",".join(f"{n}#{r.url}" for n, r in relays.items())
        command = _command("kube-apiserver", flags | (changes or {}))
        return self.process(f"kube-apiserver-{port}", command)

    def _define_manager(self, port, changes=None):
        user = {"token": self.tokens["manager"]}
        relayed = self.write_kubeconfig("manager", user=user, server=self.manager_relay.url)
        flags = self._component_flags(port) | {
            "kubeconfig": relayed,
            "controllers": _CONTROLLERS,
            "service-account-private-key-file": self._signing_key,
            "flex-volume-plugin-dir": self.folder / "volume-plugins",
            "pvclaimbinder-sync-period": "2s",
            "kube-api-qps": 500,
            "kube-api-burst": 1000,
        }
        command = _command("kube-controller-manager", flags | self._manager_flags | (changes or {}))
        return self.process(f"manager-{port}", command)

    def _component_flags(self, port):
        return self._serving_flags(port) | {
            # Not through the relay, so that /metrics answers during a stall.
            "authentication-kubeconfig": self.kubeconfig,
            "authorization-kubeconfig": self.kubeconfig,
            "authentication-skip-lookup": "true",
            "client-ca-file": self.authority.certificate,
            "leader-elect": str(self._leader_election).lower(),
            # Long enough that a busy test machine does not cost it the lease.
            "leader-elect-lease-duration": "90s",
            "leader-elect-renew-deadline": "60s",
        }

    def _serving_flags(self, port):
        return {
            "bind-address": "127.0.0.1",
            "secure-port": port,
            "tls-cert-file": self.serving[0],
            "tls-private-key-file": self.serving[1],
        }


def _command(name, flags):
    return [program(name), *(f"--{flag}={value}" for flag, value in flags.items())]


def _dashed(flags):
    return {name.replace("_", "-"): value for name, value in flags.items()}
