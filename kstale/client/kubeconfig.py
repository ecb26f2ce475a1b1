"""Reading and merging kubeconfig files by kubectl's rules."""

import itertools
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from kstale.model.support.errors import KstaleError
from kstale.model.support.files import home, read_text
from kstale.model.support.text_documents import TextError, read_yaml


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


@dataclass
class Kubeconfig:
    current_context: str = ""
    clusters: dict[str, ClusterEntry] = field(default_factory=dict)
    users: dict[str, UserEntry] = field(default_factory=dict)
    contexts: dict[str, ContextEntry] = field(default_factory=dict)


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
    listed = os.environ.get("KUBECONFIG") or str(home() / ".kube" / "config")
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
    (document,) = documents_in(read_text(path, "kubeconfig"), path, most=1)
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
