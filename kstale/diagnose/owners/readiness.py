"""The word in a tree's status column, such as "2/3 ready", for an object of any type."""

from typing import Any

import msgspec

from kstale.controllers.progress.readiness import read_status
from kstale.controllers.progress.specs import records_the_spec
from kstale.model.decoding import Shape
from kstale.model.documents import Document, DocumentMetadata, loosely
from kstale.model.objects import LAST_HANDLED, Partial
from kstale.model.resources import Resource
from kstale.model.statuses import Readiness

_WITHOUT_STATUS = {
    "configmaps",
    "controllerrevisions.apps",
    "endpoints",
    "endpointslices.discovery.k8s.io",
    "events",
    "leases.coordination.k8s.io",
    "secrets",
    "serviceaccounts",
    "services",
}
_GOOD_PHASES = ("Active", "Available", "Bound", "Running", "Succeeded")
_IS_GOOD = {Readiness.READY: True, Readiness.FAILED: False, Readiness.UNREADY: False}
_REPLICATED = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")


class StatusBody(Partial, frozen=True):
    # Custom resources put anything here, so it is decoded leniently and one object at a time.
    spec: msgspec.Raw = msgspec.Raw(b"{}")
    status: msgspec.Raw = msgspec.Raw(b"{}")


class _Replicas(Shape, frozen=True):
    replicas: int = 1


def has_status(resource: Resource) -> bool:
    return resource.name not in _WITHOUT_STATUS and resource.group != "rbac.authorization.k8s.io"


def is_out_of_date(resource: Resource, body: StatusBody) -> bool:
    """Tell whether an object's status was written for an older spec."""
    own = body.metadata.annotations
    annotations = {LAST_HANDLED: own.last_handled} if own and len(own.last_handled) else None
    metadata = DocumentMetadata(generation=body.metadata.generation, annotations=annotations)
    return records_the_spec(resource, Document(metadata, body.spec, body.status)) is False


def readiness(resource: Resource, body: StatusBody) -> tuple[str, bool | None]:
    """Return the word, and whether it is good news. That is None if the object does not say."""
    word, is_good = _word(resource, body)
    if resource.built_in:
        return word, is_good
    # The verdict on a custom type is that of `why`, which reads more than the one condition.
    reading = read_status(resource, loosely(body.status), body.metadata.generation)
    verdict = _IS_GOOD.get(reading.readiness)
    if verdict is False and is_good is not False:
        return f"NotReady ({reading.source})", False
    return word, verdict


def _word(resource: Resource, body: StatusBody) -> tuple[str, bool | None]:
    try:
        status: Any = msgspec.json.decode(body.status)
    except (RecursionError, msgspec.DecodeError):
        return "Unknown", None
    if not isinstance(status, dict):
        return "", None
    built_in = resource.group in ("", "apps")
    if built_in and resource.kind in (*_REPLICATED, "DaemonSet"):
        ready = status.get("readyReplicas", status.get("numberReady", 0))
        wanted = status.get(
            "desiredNumberScheduled", msgspec.json.decode(body.spec, type=_Replicas).replicas
        )
        return f"{ready}/{wanted} ready", ready >= wanted
    listed = status.get("conditions")
    conditions = (
        {str(c.get("type")): c for c in listed if isinstance(c, dict)}
        if isinstance(listed, list)
        else {}
    )
    phase = status.get("phase")
    if phase in ("Succeeded", "Failed", "Pending"):
        return phase, phase == "Succeeded"
    for kind, good in (("Failed", False), ("Complete", True), ("Suspended", None)):
        if conditions.get(kind, {}).get("status") == "True":
            return kind, good
    for kind in ("Ready", "Available", "Established"):
        if kind in conditions:
            reason = conditions[kind].get("reason")
            if conditions[kind].get("status") == "True":
                return kind, True
            return f"Not{kind}" + (f" ({reason})" if reason else ""), False
    return (phase, phase in _GOOD_PHASES or None) if isinstance(phase, str) else ("", None)
