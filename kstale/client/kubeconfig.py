"""Reading and merging kubeconfig files by kubectl's rules."""

import itertools
import os
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kstale.model.connection_options import ConnectionOptions
from kstale.model.support import files
from kstale.model.support.errors import KstaleError
from kstale.model.support.text_documents import TextError, read_yaml
from kstale.model.support.wording import listing, public_url

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
T = TypeVar("T")


class _Entry(msgspec.Struct, rename="kebab"):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # The fields hold credentials.


class ClusterEntry(_Entry):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[dict[str, Any]] = []


class ExecEntry(_Entry, rename="camel"):
    command: str
    api_version: str
    args: list[str] = []
    env: list[dict[str, str]] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


class AuthProviderEntry(_Entry):
    name: str = ""
    config: dict[str, str] = {}
    # The kubeconfig file and user that define this provider. A refreshed token is saved there.
    file: str = ""
    user: str = ""


class UserEntry(_Entry):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    exec: ExecEntry | None = None
    auth_provider: AuthProviderEntry | None = None


class ContextEntry(_Entry):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class Kubeconfig(Struct):
    current_context: str = ""
    clusters: dict[str, ClusterEntry] = {}
    users: dict[str, UserEntry] = {}
    contexts: dict[str, ContextEntry] = {}


class _Named(_Entry):
    name: str = ""
    cluster: ClusterEntry = msgspec.field(default_factory=ClusterEntry)
    user: UserEntry = msgspec.field(default_factory=UserEntry)
    context: ContextEntry = msgspec.field(default_factory=ContextEntry)


class _File(_Entry):
    current_context: str = ""
    clusters: list[_Named] = []
    users: list[_Named] = []
    contexts: list[_Named] = []


def load_kubeconfig(explicit: str | None) -> Kubeconfig:
    """Read and merge the kubeconfig files. The first to set a value or define a name wins."""
    merged = Kubeconfig()
    for path in _paths(explicit):
        file = _parse(path)
        folder = path.absolute().parent
        merged.current_context = merged.current_context or file.current_context
        for named in file.clusters:
            merged.clusters.setdefault(named.name, _anchored(named.cluster, folder))
        for named in file.users:
            if provider := named.user.auth_provider:
                provider.file, provider.user = str(path), named.name
            merged.users.setdefault(named.name, _anchored(named.user, folder))
        for named in file.contexts:
            merged.contexts.setdefault(named.name, named.context)
    return merged


def _paths(explicit: str | None) -> list[Path]:
    if explicit:
        return [Path(explicit)]
    listed = os.environ.get("KUBECONFIG") or str(files.home() / ".kube" / "config")
    return [Path(name) for name in listed.split(os.pathsep) if name and Path(name).exists()]


def read_provider(provider: AuthProviderEntry) -> AuthProviderEntry:
    """Reread an auth-provider from its kubeconfig file."""
    if not Path(provider.file).is_file():
        return provider  # A pipe can be read only once.
    user = load_kubeconfig(provider.file).users.get(provider.user, UserEntry())
    return user.auth_provider or provider


def documents_in(text: str, path: Path, most: int | None = None) -> list[Any]:
    """Parse a kubeconfig's documents. An empty file gives one empty map.

    Like kubectl, this parses the text as YAML even if it looks like JSON.
    """
    try:
        return [document for _, document in itertools.islice(read_yaml(text), most)] or [{}]
    except TextError as error:
        raise KstaleError(f"kubeconfig {path} is not valid YAML at line {error.line}") from None


def _parse(path: Path) -> _File:
    (document,) = documents_in(files.read_text(path, "kubeconfig"), path, most=1)
    try:
        return msgspec.convert(_without_nulls(document), _File)
    except (msgspec.ValidationError, RecursionError) as error:
        raise KstaleError(f"kubeconfig {path} is invalid: {error}") from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


E = TypeVar("E", ClusterEntry, UserEntry)


def _anchored(entry: E, folder: Path) -> E:
    """Resolve an entry's relative paths against the folder of its kubeconfig, in place."""
    for name in ("certificate_authority", "client_certificate", "client_key", "token_file"):
        if path := getattr(entry, name, ""):
            setattr(entry, name, str(folder / path))
    plugin = entry.exec if isinstance(entry, UserEntry) else None
    if plugin and Path(plugin.command).name != plugin.command:
        plugin.command = str(folder / plugin.command)
    return entry


# Choosing the server, user and namespace from the kubeconfig, the flags and the pod.


class Context(Struct, frozen=True):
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
    stored = files.read_text(path, "namespace file").strip() if path.is_file() else ""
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
