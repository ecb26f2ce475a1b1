"""The user's credentials: a token, a client certificate, or a plugin that issues them."""

import base64
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from kstale.client import transport
from kstale.client.kubeconfig import AuthProviderEntry, Context, ExecEntry
from kstale.client.tls import KeyPair, load_pem
from kstale.model.support import files
from kstale.model.support.clock import clock, parse_time
from kstale.model.support.errors import KstaleError
from kstale.model.support.structs import holds_secrets
from kstale.model.support.text_documents import TextError, read_yaml
from kstale.model.support.wording import excerpt

_TOKEN_FILE_LIFETIME = 60
# With a wrong clock, a new token looks expired. It must not be refreshed for every request.
_LEAST_LIFETIME = 10
# With several contexts, two logins must not share the terminal.
_PROMPTING = threading.Lock()
# Time enough to finish a browser login.
_PLUGIN_TIMEOUT = 300


_API_VERSIONS = ("kubectl.config.k8s.io/v1beta1", "kubectl.config.k8s.io/v1alpha1")
_POLICY, _ALLOWLIST = "credentialPluginPolicy", "credentialPluginAllowlist"


@holds_secrets
class Credential(Struct, frozen=True, eq=False):
    authorization: str | None = None
    key_pair: KeyPair | None = None
    expires: float | None = None

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": self.authorization} if self.authorization else {}


class Credentials:
    """Gets a credential once for all threads, and again when it expires or is rejected.

    It also holds the server's CA certificate, which can also change on disk while kstale runs.
    """

    def __init__(self, context: Context, *, interactive: bool) -> None:
        self._context = context
        self._interactive = interactive
        self._lock = threading.Lock()
        self._current: Credential | None = None
        self._failure: tuple[float, KstaleError] | None = None
        self._authority: str | None = None

    def current(self) -> Credential:
        asked = clock.monotonic()
        with self._lock:
            # Threads that queued behind a failing plugin share its failure.
            if self._failure and self._failure[0] >= asked - 1:
                raise self._failure[1]
            held = self._current
            if held is None or (held.expires is not None and held.expires <= clock.now()):
                try:
                    held = self._current = self._issue()
                except KstaleError as error:
                    self._failure = (clock.monotonic(), error)
                    raise
            return held

    def renew(self, rejected: Credential) -> bool:
        """Replace a credential that got a 401. Return False if there is no other to try."""
        user = self._context.user
        if not (user.exec or user.token_file):
            return self.renew_certificate(rejected)
        with self._lock:
            if self._current is rejected:
                self._current = None
        fresh = self.current()
        return (fresh.authorization, fresh.key_pair) != (rejected.authorization, rejected.key_pair)

    def renew_certificate(self, rejected: Credential) -> bool:
        """Reread the client certificate and key, and tell whether they have changed."""
        try:
            key_pair = self._key_pair()
        except KstaleError:
            return False  # The files may be in the middle of a rotation.
        with self._lock:
            if key_pair is None or key_pair == rejected.key_pair:
                return False
            if self._current is rejected:
                self._current = replace(rejected, key_pair=key_pair)
        return True

    def authority(self) -> str | None:
        """Return the server's CA certificate as PEM, as it was last read."""
        if self._authority is None:
            self._authority = self._read_authority()
        return self._authority

    def renew_authority(self, distrusting: str | None) -> bool:
        """Reread the CA certificate, and tell whether it differs from the one that just failed."""
        with contextlib.suppress(KstaleError):
            self._authority = self._read_authority()
        return self._authority != distrusting

    def _read_authority(self) -> str | None:
        cluster = self._context.cluster
        data, path = cluster.certificate_authority_data, cluster.certificate_authority
        return load_pem(data, path, "certificate authority")

    def _issue(self) -> Credential:
        user = self._context.user
        # Like kubectl, keep credentials off plain HTTP.
        if not self._context.cluster.server.startswith("https:"):
            return Credential()
        key_pair = self._key_pair()
        if user.token_file:
            try:
                token = files.read_token(user.token_file)
                return Credential(f"Bearer {token}", key_pair, clock.now() + _TOKEN_FILE_LIFETIME)
            except KstaleError:
                if not user.token:
                    raise
        if user.token:
            return Credential(f"Bearer {files.checked_token(user.token, 'the token')}", key_pair)
        if user.username:
            return Credential(transport.basic_authorization(user.username, user.password), key_pair)
        if user.auth_provider:
            return self._from_provider(user.auth_provider, key_pair)
        if user.exec and not key_pair:
            may_prompt = self._interactive and user.exec.interactive_mode != "Never"
            with _PROMPTING if may_prompt else contextlib.nullcontext():
                return self._run_plugin(user.exec)
        return Credential(None, key_pair)

    def _from_provider(self, provider: AuthProviderEntry, key_pair: KeyPair | None) -> Credential:
        from kstale.client.oidc import id_token, refresh_time

        # Do not refresh during shell completion, which can be killed after it has used up the
        # refresh token and before it has saved the new one.
        token = id_token(provider, may_refresh=self._interactive)
        due = refresh_time(token)
        return Credential(
            f"Bearer {token}", key_pair, due and max(due, clock.now() + _LEAST_LIFETIME)
        )

    def _key_pair(self) -> KeyPair | None:
        user = self._context.user
        chain = load_pem(
            user.client_certificate_data, user.client_certificate, "client certificate"
        )
        key = load_pem(user.client_key_data, user.client_key, "client key")
        if chain and not key:
            raise KstaleError("the user has a client certificate but no client key")
        if key and re.search("ENCRYPTED PRIVATE KEY|Proc-Type: 4,ENCRYPTED", key):
            raise KstaleError("the client key is encrypted, which kubectl does not accept either")
        return KeyPair(chain, key) if chain and key else None

    def _run_plugin(self, plugin: ExecEntry) -> Credential:
        require_plugin_allowed(plugin.command)
        name = f"credential plugin {plugin.command}"
        hint = f"\n{plugin.install_hint.strip()}" if plugin.install_hint else ""
        has_terminal = self._interactive and sys.stdin is not None and sys.stdin.isatty()
        interactive = has_terminal and plugin.interactive_mode != "Never"
        if plugin.interactive_mode == "Always" and not interactive:
            raise KstaleError(f"{name} needs a terminal")
        # A login prompt must show at once; otherwise keep stderr for the error message.
        shows_stderr = self._interactive and sys.stderr is not None and sys.stderr.isatty()
        environment = os.environ | {
            variable.get("name", ""): variable.get("value", "") for variable in plugin.env
        }
        environment["KUBERNETES_EXEC_INFO"] = json.dumps(self._exec_info(plugin, interactive))
        try:
            done = subprocess.run(
                [shutil.which(plugin.command) or plugin.command, *plugin.args],
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if shows_stderr else subprocess.PIPE,
                env=environment,
                timeout=_PLUGIN_TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise KstaleError(f"{name} gave no answer in {_PLUGIN_TIMEOUT}s") from None
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise KstaleError(f"cannot run {name}: {reason}{hint}") from None
        if done.returncode:
            said = excerpt((done.stderr or b"").decode(errors="replace"), 2000)
            raise KstaleError(f"{name} exited with {done.returncode}{said and ': '}{said}{hint}")
        return _parse_exec_credential(done.stdout, plugin.api_version, name)

    def _exec_info(self, plugin: ExecEntry, interactive: bool) -> dict[str, Any]:
        spec: dict[str, Any] = {"interactive": interactive}
        if plugin.provide_cluster_info:
            cluster = self._context.cluster
            authority = self._read_authority()
            extensions = {
                extension.get("name"): extension.get("extension")
                for extension in cluster.extensions
            }
            fields = {
                "server": cluster.server,
                "tls-server-name": cluster.tls_server_name,
                "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
                "certificate-authority-data": base64.b64encode((authority or "").encode()).decode(),
                "proxy-url": cluster.proxy_url,
                "config": extensions.get("client.authentication.k8s.io/exec"),
            }
            spec["cluster"] = {key: value for key, value in fields.items() if value}
        return {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}


def _parse_exec_credential(output: bytes, api_version: str, name: str) -> Credential:
    try:
        document = json.loads(files.decode(output))
        status = document["status"]
        token, chain, key, expiry = (
            str(status.get(part) or "")
            for part in ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        raise KstaleError(f"{name} did not print an ExecCredential") from None
    if document.get("apiVersion") != api_version:
        raise KstaleError(f"{name} did not answer in the kubeconfig's apiVersion, {api_version}")
    if not token and not (chain and key):
        raise KstaleError(f"{name} returned neither a token nor a certificate with its key")
    expires = parse_time(expiry)
    return Credential(
        f"Bearer {files.checked_token(token, f'the token from {name}')}" if token else None,
        KeyPair(chain, key) if chain and key else None,
        # A plugin with a wrong clock must not be run for every request.
        expires and max(expires, clock.now() + 1),
    )


# Which credential plugins may run, by the policy in kubectl's preferences file.


def require_plugin_allowed(command: str) -> None:
    chosen = os.environ.get("KUBERC")
    if chosen == "off" or os.environ.get("KUBECTL_KUBERC", "").lower() == "false":
        return
    path = Path(chosen) if chosen else files.home() / ".kube" / "kuberc"
    if not (chosen or path.exists()):
        return
    if objection := _objection(_preferences(path, chosen=bool(chosen)), command):
        raise KstaleError(f"did not run credential plugin {command}: kuberc {path} {objection}")


def _preferences(path: Path, *, chosen: bool) -> dict[str, Any]:
    text = files.read_text(path, "kuberc")
    try:
        documents = [document for _, document in read_yaml(text)]
    except TextError as error:
        problem = str(error)
    else:
        if found := next(filter(_is_preference, documents), None):
            return dict(found)
        if not documents:
            return {}
        problem = f"it has no Preference of apiVersion {_API_VERSIONS[0]}"
    # kubectl ignores a broken default kuberc. Fail if the file was named in KUBERC or mentions a
    # policy, so that a typo cannot turn the policy off.
    if chosen or _POLICY in text:
        raise KstaleError(f"cannot tell which credential plugins kuberc {path} allows: {problem}")
    return {}


def _is_preference(document: Any) -> bool:
    return (
        isinstance(document, dict)
        and document.get("kind") == "Preference"
        and document.get("apiVersion") in _API_VERSIONS
    )


def _objection(preferences: dict[str, Any], command: str) -> str | None:
    policy, entries = preferences.get(_POLICY) or "AllowAll", preferences.get(_ALLOWLIST)
    if policy not in ("AllowAll", "DenyAll", "Allowlist"):
        return f"has the unknown {_POLICY} {policy!r}"
    if policy == "DenyAll":
        return "denies all plugins"
    if policy == "AllowAll":
        return None if entries is None else f"has a {_ALLOWLIST}, but its policy is AllowAll"
    if not (entries and isinstance(entries, list)):
        return f"has no entries in {_ALLOWLIST}"
    allowed = [_command_of(entry) for entry in entries]
    if not all(allowed):
        return f"has an entry in {_ALLOWLIST} that is not one clean command or path"
    plugin = _located(os.path.normpath(command))
    if plugin not in map(_located, allowed):
        return f"does not list it in {_ALLOWLIST}"
    return None


def _command_of(entry: Any) -> str:
    """Return the command in an allowlist entry, or "" if kubectl would reject the entry.

    `name` is the older spelling of `command`.
    """
    if not isinstance(entry, dict):
        return ""
    spellings = {str(entry[key]) for key in ("command", "name") if entry.get(key)}
    command = spellings.pop() if len(spellings) == 1 else ""
    return command if command == os.path.normpath(command) else ""


def _located(command: str) -> str:
    return shutil.which(command) or command
