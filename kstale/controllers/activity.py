"""What has been written and said about an object. It shows life even from outside the cluster."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from kstale.cluster.view import View
from kstale.cluster.wide_reads import read_widely
from kstale.model import shapes
from kstale.model.documents import Document, DocumentMetadata, dig, loosely
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import ManagedFields, Object, managed_fields
from kstale.model.resources import EVENTS, Resource
from kstale.model.statuses import conditions_of
from kstale.support.durations import parse_time

_TOOLS = re.compile(r"kubectl.*|helm|kstale|k9s|before-first-apply|ancient-changes")
# These report on any object, whoever holds its finalizer.
_BYSTANDERS = re.compile(
    r"kubelet|.*scheduler|kyverno.*|gatekeeper.*|cluster-autoscaler|kube-proxy"
    r"|(garbage-collector|node|persistentvolume|attachdetach|endpoint|endpoint-slice|taint-eviction"
    r"|job|cronjob|deployment|replicaset|statefulset|daemonset)-controller"
)
_GENERATION_FIELD = "f:status.f:observedGeneration"
_CONTROLLERS_FIELDS = (_GENERATION_FIELD, "f:status.f:conditions", "f:metadata.f:finalizers")
KOPF = "kopf.zalando.org/"
LAST_HANDLED = f"{KOPF}last-handled-configuration"


class Sign(NamedTuple):
    time: float
    what: str
    """Such as "kopf wrote the status of widget/a"."""
    status_writer: str = ""
    """The field manager, if it is a write to a status."""


class Activity:
    def __init__(self, view: View) -> None:
        # What only adds detail is no gap. `has_read` makes it one where silence is the evidence.
        self._view = view
        self._optional = view.with_own_gaps()
        self._events: dict[str, dict[str, list[shapes.Event]]] = {}
        self._status_writes: dict[Resource, list[Sign]] = {}
        self._onlookers: dict[Resource, set[str]] = {}

    def document(self, target: Object) -> Document | Gap:
        """An object that has just gone has nothing to say."""
        found = self._view.body(target.resource, Document, target.namespace, target.name)
        return Document(DocumentMetadata()) if isinstance(found, Missing) else found

    def events(self, target: Object) -> list[shapes.Event]:
        namespace = target.namespace or "default"
        if namespace not in self._events:
            listed = self._optional.bodies(EVENTS, shapes.Event, namespace)
            self._events[namespace] = defaultdict(list)
            for event in () if isinstance(listed, Gap) else listed:
                self._events[namespace][event.involved_object.uid].append(event)
        return self._events[namespace][target.uid]

    def was_refused_since(self, target: Object, since: float) -> bool:
        """Whether its controller has since reported that it could not create a Pod."""
        # A later second, as writes are dated to the second.
        return any(e.reason == "FailedCreate" and e.time >= since + 1 for e in self.events(target))

    def has_read(self, target: Object) -> bool:
        namespace = target.namespace or "default"
        events_gap = any(
            g.resource == EVENTS.name and g.namespace == namespace for g in self._optional.gaps
        )
        if events_gap:
            self._view.bodies(EVENTS, shapes.Event, namespace)
        return not (events_gap or isinstance(self.document(target), Gap))

    def signs_on(self, target: Object, key: str, *, any_status: bool) -> list[Sign]:
        """With `any_status`, whoever writes the status of its type counts too."""
        signs = self._reports_on(target)
        document = self.document(target)
        entries = [] if isinstance(document, Gap) else _entries(document)
        for entry, written in entries:
            # Adding the finalizer is no sign, and it can come in the second of the delete.
            later = written > (target.deleted or 0)
            if (entry.manager in target.managers_of(key) and later) or (
                any_status and _is_status(entry)
            ):
                writer = entry.manager if _is_status(entry) else ""
                signs.append(Sign(written, f"{entry.manager} wrote to {target.label}", writer))
        return signs + (self.signs_on_type(target.resource) if any_status else [])

    def signs_after(self, target: Object, document: Document, since: float) -> list[Sign]:
        """The Events about it and the writes to its status, from that second on."""
        signs = self._reports_on(target) + [
            _status_write(entry, written, target.label)
            for entry, written in _entries(document)
            if _is_status(entry)
        ]
        for condition in conditions_of(loosely(document.status)):
            changed = parse_time(str(condition.get("lastTransitionTime"))) or 0
            signs.append(Sign(changed, f"a condition of {target.label} changed"))
        return [sign for sign in signs if sign.time >= since]

    def _reports_on(self, target: Object) -> list[Sign]:
        return [
            Sign(
                event.time,
                f"{event.reporter or 'something'} reported {event.reason} on {target.label}",
            )
            for event in self.events(target)
            if not _BYSTANDERS.fullmatch(event.reporter)
        ]

    def next_retry(self, target: Object) -> float:
        """kopf says when it will try again, and is silent until then."""
        document = self.document(target)
        handlers = {} if isinstance(document, Gap) else kopf_handlers(document)
        times = (parse_time(str(dig(state, "delayed"))) or 0 for state in handlers.values())
        return max(times, default=0)

    def signs_on_type(self, resource: Resource) -> list[Sign]:
        """Each field manager's newest write to the status of any object of a custom type."""
        if resource not in self._status_writes:
            documents, _ = read_widely(self._optional, resource, Document)
            signs = (
                _status_write(entry, written, str(each.metadata.ref(resource)))
                for each in documents
                for entry, written in _entries(each)
                if _is_status(entry)
            )
            newest = {sign.status_writer: sign for sign in sorted(signs)}
            self._status_writes[resource] = list(newest.values())
        return self._status_writes[resource]

    def onlookers(self, resource: Resource) -> set[str]:
        """The field managers that only add to a status which another one is in charge of."""
        if resource not in self._onlookers:
            documents, _ = read_widely(self._optional, resource, Document)
            entries = [entry for each in documents for entry, _ in _entries(each)]
            in_charge = {
                entry.manager for entry in entries if _owns_any(entry, _CONTROLLERS_FIELDS)
            }
            is_clear = any(_owns_any(entry, [_GENERATION_FIELD]) for entry in entries)
            others = {entry.manager for entry in entries} - in_charge
            self._onlookers[resource] = others if is_clear else set()
        return self._onlookers[resource]


def kopf_handlers(document: Document) -> dict[str, Any]:
    """The progress of each, which kopf keeps in annotations or in the status."""
    annotations = document.annotations(f"{KOPF}*")
    annotations.pop(LAST_HANDLED, None)
    handlers = {key.partition("/")[2]: loosely(text) for key, text in annotations.items()}
    progress = dig(loosely(document.status), "kopf.progress")
    return handlers | progress if isinstance(progress, dict) else handlers


def kopf_has_handled(document: Document) -> bool | None:
    """kopf records no generation, but keeps a copy of the last spec. None without one."""
    handled = loosely(document.annotations(LAST_HANDLED).get(LAST_HANDLED, ""))
    if not isinstance(handled, dict):
        return None
    return bool((handled.get("spec") or {}) == (loosely(document.spec) or {}))


def spec_written(target: Object, document: Document) -> float:
    """An entry is dated by its manager's last change to any field, so this can be too late."""
    if document.metadata.generation <= 1 and target.created:
        return target.created
    times = (
        parse_time(entry.time) or 0
        for entry in _all_entries(document)
        if "f:spec" in (entry.fields_v1 or {})
    )
    return max([*times, target.created or 0])


def _all_entries(document: Document) -> list[ManagedFields]:
    try:
        return managed_fields(document.metadata.managed_fields)
    except RequestError:
        return []


def _entries(document: Document) -> list[tuple[ManagedFields, float]]:
    entries = _all_entries(document)
    return [(e, parse_time(e.time) or 0) for e in entries if not _TOOLS.fullmatch(e.manager)]


def _status_write(entry: ManagedFields, written: float, subject: str) -> Sign:
    return Sign(written, f"{entry.manager} wrote the status of {subject}", entry.manager)


def _owns_any(entry: ManagedFields, paths: Iterable[str]) -> bool:
    return any(dig(entry.fields_v1, path) is not None for path in paths)


def _is_status(entry: ManagedFields) -> bool:
    # Without a status subresource, an author can write the status along with the spec.
    fields = entry.fields_v1 or {}
    return entry.subresource == "status" or ("f:status" in fields and "f:spec" not in fields)
