"""Which credential plugins may run, by the policy in kubectl's preferences file."""

import os
import shutil
from pathlib import Path
from typing import Any

from kstale.model.support.errors import KstaleError
from kstale.model.support.files import home, read_text
from kstale.model.support.text_documents import TextError, read_yaml

_API_VERSIONS = ("kubectl.config.k8s.io/v1beta1", "kubectl.config.k8s.io/v1alpha1")
_POLICY, _ALLOWLIST = "credentialPluginPolicy", "credentialPluginAllowlist"


def require_plugin_allowed(command: str) -> None:
    chosen = os.environ.get("KUBERC")
    if chosen == "off" or os.environ.get("KUBECTL_KUBERC", "").lower() == "false":
        return
    path = Path(chosen) if chosen else home() / ".kube" / "kuberc"
    if not (chosen or path.exists()):
        return
    if objection := _objection(_preferences(path, chosen=bool(chosen)), command):
        raise KstaleError(f"did not run credential plugin {command}: kuberc {path} {objection}")


def _preferences(path: Path, *, chosen: bool) -> dict[str, Any]:
    text = read_text(path, "kuberc")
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
