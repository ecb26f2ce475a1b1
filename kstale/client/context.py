"""Choosing the server, user and namespace from the kubeconfig, the flags and the pod."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from msgspec.structs import replace

from kstale.client.kubeconfig import ClusterEntry, ContextEntry, UserEntry, load_kubeconfig
from kstale.model.connection_options import ConnectionOptions
from kstale.model.support.errors import KstaleError
from kstale.model.support.files import read_text
from kstale.model.support.wording import listing, public_url

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    """A kubeconfig context, with the flags applied to it."""

    name: str | None
    cluster: ClusterEntry
    user: UserEntry
    namespace: str
    user_name: str | None = None
    """The user's name in the kubeconfig, which need not be the one that the server knows."""

    @property
    def server(self) -> str:
        return public_url(self.cluster.server)

    def __str__(self) -> str:
        return f"context {self.name} ({self.server})" if self.name else self.server


def choose_context(options: ConnectionOptions) -> Context:
    config = load_kubeconfig(options.kubeconfig)
    name = options.context or config.current_context
    context = _named(config.contexts, name, "context") if name else ContextEntry()
    cluster = config.clusters.get(context.cluster, ClusterEntry())
    user = config.users.get(context.user, UserEntry())
    if options.cluster:
        cluster = _named(config.clusters, options.cluster, "cluster")
    if options.user:
        user = _named(config.users, options.user, "user")

    namespace = options.namespace or context.namespace
    if not (cluster.server or options.server):
        if name:
            wanted = options.cluster or context.cluster
            _named(config.clusters, wanted, "cluster")
            raise KstaleError(f"the kubeconfig's cluster {wanted!r} has no server")
        if not _in_pod():
            raise KstaleError(_no_cluster(list(config.contexts)))
        cluster, user = _pod_credentials()
    if not namespace and _in_pod():
        namespace = _pod_namespace()
    cluster, user = _override_cluster(cluster, options), _override_user(user, options)
    cluster.server = _normalize_server(cluster, user)
    user_name = options.user or context.user or None
    return Context(name or None, cluster, user, namespace or "default", user_name)


def _named(entries: dict[str, T], name: str, what: str) -> T:
    if name not in entries:
        known = f"it has {listing(sorted(entries), 8)}" if entries else "it has none"
        raise KstaleError(f"the kubeconfig has no {what} {name!r}; {known}")
    return entries[name]


def _no_cluster(contexts: list[str]) -> str:
    if contexts:
        return f"no context is current; pass --context with one of {listing(sorted(contexts), 8)}"
    return (
        "found no kubeconfig with a cluster in it. "
        "Pass --kubeconfig FILE, set KUBECONFIG, or create ~/.kube/config"
    )


def _in_pod() -> bool:
    variables = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")
    return all(map(os.environ.get, variables)) and (SERVICE_ACCOUNT / "token").is_file()


def _pod_credentials() -> tuple[ClusterEntry, UserEntry]:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return (
        ClusterEntry(server=server, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt")),
        UserEntry(token_file=str(SERVICE_ACCOUNT / "token")),
    )


def _pod_namespace() -> str:
    path = SERVICE_ACCOUNT / "namespace"
    stored = read_text(path, "namespace file").strip() if path.is_file() else ""
    return os.environ.get("POD_NAMESPACE") or stored


def _override_cluster(entry: ClusterEntry, options: ConnectionOptions) -> ClusterEntry:
    cluster = replace(entry, server=options.server or entry.server)
    if options.certificate_authority or options.insecure_skip_tls_verify:
        cluster.certificate_authority = options.certificate_authority or ""
        cluster.certificate_authority_data = ""
        cluster.insecure_skip_tls_verify = options.insecure_skip_tls_verify
    if options.server or options.tls_server_name:
        cluster.tls_server_name = options.tls_server_name or ""
    if cluster.insecure_skip_tls_verify and _has_authority(cluster):
        raise KstaleError("a certificate authority and insecure-skip-tls-verify exclude each other")
    return cluster


def _override_user(entry: UserEntry, options: ConnectionOptions) -> UserEntry:
    user = replace(
        entry,
        as_user=options.as_user or entry.as_user,
        as_groups=list(options.as_groups) or entry.as_groups,
        as_uid=options.as_uid or entry.as_uid,
    )
    if options.token:
        user.token, user.token_file = options.token, ""
    if options.client_certificate:
        user.client_certificate, user.client_certificate_data = options.client_certificate, ""
    if options.client_key:
        user.client_key, user.client_key_data = options.client_key, ""
    if (user.as_groups or user.as_uid or user.as_user_extra) and not user.as_user:
        raise KstaleError("impersonating a group or UID needs a user too: pass --as")
    return user


def _has_authority(cluster: ClusterEntry) -> bool:
    return bool(cluster.certificate_authority or cluster.certificate_authority_data)


def _normalize_server(cluster: ClusterEntry, user: UserEntry) -> str:
    server = cluster.server.strip().rstrip("/")
    if "://" not in server:
        certified = user.client_certificate or user.client_certificate_data
        secure = _has_authority(cluster) or cluster.insecure_skip_tls_verify or certified
        server = f"{'https' if secure else 'http'}://{server}"
    try:
        parts = urlsplit(server)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return server
    except ValueError:
        pass
    raise KstaleError(f"the server address {public_url(server)} is not an http(s) URL")
