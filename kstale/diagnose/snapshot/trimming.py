"""Cutting an object down to what may leave the cluster in a snapshot.

Only the fields in `allowed.py` are kept. Of the messages among them, the parts that are known to
quote a command, a value or a credential are withheld.
"""

import functools
import json
import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.controllers.progress import families, kopf_records
from kstale.controllers.progress.specs import (
    KOPF,
    is_blank,
    kopf_handlers,
    kopf_has_handled,
    last_handled,
)
from kstale.diagnose.causes.admission import FORBIDDEN_CHANGE
from kstale.diagnose.snapshot import allowed
from kstale.diagnose.why.registry import ANY_TYPE
from kstale.graph import declarations
from kstale.model import catalogue, decoding, secrecy, status_signs
from kstale.model.documents import Document, dig, loosely, mappings_in
from kstale.model.failures import Rejection
from kstale.model.objects import LAST_HANDLED
from kstale.model.resources import EVENTS, NAMESPACES, PODS, Resource

Tree = dict[str, Any]
_LIST, _ANY_KEY, _ONLY_PRESENCE = "[]", "*", "?"
_NO_PARAMETER = re.compile("no params found")
_HOLD_DATA = ("Secret", "ConfigMap")
# The Events in which Kyverno and Gatekeeper give a policy's words.
_POLICY_FINDINGS = (
    *("PolicyViolation", "PolicyError"),
    *("FailedAdmission", "WarningAdmission", "DryrunViolation", "AuditViolation"),
)
# The kubelet's reasons for a hook, a probe or a command that failed.
_QUOTE_COMMANDS = (
    "ContainerCannotRun",
    "CreateContainerError",
    "StartError",
    "FailedPostStartHook",
    "FailedPreStopHook",
    "PostStartHookError",
    "ProbeWarning",
    "RunContainerError",
    "Unhealthy",
)
# An Event Failed can pass on any error of the runtime's. These are known to quote no command.
_HARMLESS_FAILURE = re.compile(
    r"Failed to (pull|inspect) image |Error: (Err\w+|ImagePullBackOff|InvalidImageName)$"
    r"|Error: ((secret|configmap) \S+ not found|couldn't find key )"
)
_HARMLESS_PROBE = re.compile(r"\w+ probe failed: HTTP probe failed with statuscode: \d+")


def trimmed(view: View, resource: Resource, data: msgspec.Raw) -> dict[str, Any]:
    """Return what a snapshot keeps of an object. Raises RequestError if it cannot be decoded."""
    body, document = (
        decoding.decode_json(data, dict[str, Any]),
        decoding.decode_json(data, Document),
    )
    kept: dict[str, Any] = pick(body, _allowed_for(resource))
    if not resource.built_in:
        _add_pauses_and_references(view, resource, document, kept)
    if body.get("status") and not resource.built_in:
        kept["status"] = _status_of(resource, body["status"], document.metadata.generation)
    if annotations := _annotations(resource, document, kept):
        kept["metadata"]["annotations"] = annotations
    if resource == EVENTS and dig(body, "involvedObject.kind") in _HOLD_DATA:
        kept["message"] = secrecy.WITHHELD
    if resource == EVENTS and body.get("reason") in _POLICY_FINDINGS:
        kept["message"] = secrecy.VALUES_WITHHELD
    if resource == EVENTS:
        _withhold_commands(kept, is_about_a_pod=dig(body, "involvedObject.kind") == PODS.kind)
    for statuses in ("status.containerStatuses", "status.initContainerStatuses"):
        for container in mappings_in(dig(kept, statuses)):
            for state in ("state.waiting", "state.terminated", "lastState.terminated"):
                _withhold_commands(dig(container, state))
    if resource == NAMESPACES:
        # It quotes whatever refused the delete of its content, which may be a Secret.
        for condition in mappings_in(dig(kept, "status.conditions")):
            if condition.get("reason") == "ContentDeletionFailed":
                condition["message"] = secrecy.without_reason(condition.get("message", ""))
    return kept


def pick(value: Any, tree: Tree) -> Any:
    """Return the parts of a JSON value that a tree of paths allows."""
    if tree.keys() == {_ONLY_PRESENCE}:
        return "(withheld)" if value else None
    if isinstance(value, list):
        return [pick(item, tree[_LIST]) for item in value] if _LIST in tree else None
    if not isinstance(value, dict):
        kept = discreet_text(value) if isinstance(value, str) else value
        return kept if "" in tree else None
    picked = {
        key: pick(item, below)
        for key, item in value.items()
        if key and (below := tree.get(key, tree.get(_ANY_KEY))) is not None
    }
    return {key: item for key, item in picked.items() if item is not None}


def tree_of(paths: Iterable[str]) -> Tree:
    """Turn dotted paths into nested dicts. The key "" or "?" marks where a path ends."""
    root: Tree = {}
    for path in paths:
        node = root
        for step in path.removesuffix(_ONLY_PRESENCE).replace(_LIST, f".{_LIST}").split("."):
            node = node.setdefault(step, {})
        node[_ONLY_PRESENCE if path.endswith(_ONLY_PRESENCE) else ""] = {}
    return root


@functools.cache
def _allowed_for(resource: Resource) -> Tree:
    fields = allowed.fields_by_type()
    general = [] if resource.built_in else fields[ANY_TYPE.name]
    return tree_of([*allowed.METADATA, *allowed.STATUS, *general, *fields.get(resource.name, [])])


def _status_of(resource: Resource, status: Any, generation: int) -> Any:
    """Keep the usual fields of a custom status, and those that kstale reads its health from."""
    paths = [rule.field for rule in catalogue.status_rules(resource) if rule.field]
    for path in (path for sign in status_signs.signs_in(status, generation) for path in sign.paths):
        steps = "".join(_LIST if isinstance(step, int) else f".{step}" for step in path)
        if steps.endswith(f".conditions{_LIST}"):
            holder = steps.removesuffix(f".conditions{_LIST}")
            paths += (f"status{holder}.{condition}" for condition in allowed.CONDITIONS)
        else:
            paths.append(f"status{steps}")
    paths += (f"status.{path}" for path, _ in families.counts_in(status))
    tree = tree_of([*allowed.STATUS, *allowed.fields_by_type().get(resource.name, []), *paths])
    kept = pick(status, tree["status"])
    # An empty one would mean that no controller has ever answered.
    return {"withheld": True} if is_blank(kept) and not is_blank(status) else kept


def _add_pauses_and_references(
    view: View, resource: Resource, document: Document, kept: dict[str, Any]
) -> None:
    spec, own = loosely(document.spec), kept.setdefault("spec", {})
    for marker in catalogue.pauses():
        value = dig(spec, path := marker.spec_field or "")
        if path and (value is True or value in marker.values):
            *steps, last = path.split(".")
            functools.reduce(lambda node, step: node.setdefault(step, {}), steps, own)[last] = value
    # A field named `secret` can hold the secret itself, so only names of real objects are kept.
    references = [
        {"kind": reference.resource.kind, "namespace": reference.namespace, "name": reference.name}
        for reference in declarations.by_convention(resource).find(view, document)
        if view.index.named(reference.resource, reference.namespace, reference.name)
    ]
    if references:
        own["usesRef"] = references


def _annotations(resource: Resource, document: Document, kept: dict[str, Any]) -> dict[str, str]:
    if not document.metadata.annotations:
        return {}
    annotations = {
        annotation: value
        for key in allowed.ANNOTATIONS
        for annotation, value in document.annotations(key).items()
    }
    for marker in catalogue.pauses():
        for key, value in document.annotations(marker.annotation or "").items():
            if not marker.values:
                annotations[key] = "false" if value.lower() == "false" else "true"
            elif value in marker.values:
                annotations[key] = value
    for name, state in kopf_handlers(document).items() if resource.kind not in _HOLD_DATA else ():
        if isinstance(state, dict):
            annotations[KOPF + name] = json.dumps(pick(state, tree_of(allowed.KOPF_PROGRESS)))
    # kopf's copy of the object is replaced by one that differs from what is kept just as it did.
    if (handled := kopf_has_handled(document)) is not None:
        record = {"spec": kept.get("spec") if handled else "older"}
        recorded_status = dig(loosely(last_handled(document)), "status")
        if recorded_status and not kopf_records.is_current(
            recorded_status, loosely(document.status)
        ):
            record["status"] = "older"
        annotations[LAST_HANDLED] = json.dumps(record)
    return annotations


def _withhold_commands(holder: Any, *, is_about_a_pod: bool = False) -> None:
    reason, message = dig(holder, "reason"), str(dig(holder, "message"))
    is_runtimes = reason == "Failed" and is_about_a_pod and not _HARMLESS_FAILURE.match(message)
    if is_runtimes or (reason in _QUOTE_COMMANDS and not _HARMLESS_PROBE.fullmatch(message)):
        holder["message"] = "(withheld, as it may quote a command or its output)"


def discreet_text(text: str) -> str:
    """Return a message without the parts that are known to quote credentials or values."""
    shortened = secrecy.without_quoted_values(text)
    return secrecy.without_logins(text if shortened == text else _with_signs(shortened, text))


def discreet(rejection: Rejection | None) -> Rejection | None:
    """Keep who refused, but not why: admission sees the whole object, and can quote any of it."""
    if rejection is None:
        return None
    message = rejection.message
    return replace(rejection, message=_with_signs(secrecy.without_reason(message), message))


def _with_signs(shortened: str, original: str) -> str:
    """Put back the fixed words of Kubernetes' own by which kstale tells refusals apart."""
    signs = (sign.search(original) for sign in (FORBIDDEN_CHANGE, _NO_PARAMETER))
    return " ".join([shortened, *(sign[0] for sign in signs if sign)])
