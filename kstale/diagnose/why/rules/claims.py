"""A claim that is not bound."""

from collections.abc import Sequence
from dataclasses import replace

from kstale.diagnose.causes.quotes import quote_event, recent_events
from kstale.diagnose.why.assessment import SETTLED, Assessment, Subject, WhyTrace
from kstale.diagnose.why.rules.references import absent
from kstale.diagnose.why.rules.volumes import volume_withheld
from kstale.graph.references import Reference
from kstale.model.decoding import Shape
from kstale.model.documents import dig
from kstale.model.objects import Identity
from kstale.model.quantities import quantity
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.resources import STORAGE_CLASSES
from kstale.model.shapes import Event

# A cloud disk is made in well under this.
_LONGEST_PROVISIONING = 300
_BEFORE_BINDING = ("FailedBinding", "ProvisioningFailed", "VolumeMismatch")


class _StorageClass(Shape, frozen=True):
    metadata: Identity
    provisioner: str = ""
    volume_binding_mode: str = ""


def claim(trace: WhyTrace, subject: Subject, *, is_wanted: bool = False) -> Assessment:
    """`is_wanted` says that the scheduler has looked for a volume for it, and found none."""
    phase, target = dig(subject.status, "phase"), subject.object
    if phase == "Bound":
        return _resized(trace, subject)
    events = recent_events(trace.activity, target, trace.now)
    failures = [e for e in events if e.type != "Normal" or e.reason == "FailedBinding"]
    quotes = [quote_event(event, trace.now) for event in (failures or events)[:1]]
    predicate = "has lost its volume" if phase == "Lost" else "is not bound"
    name, below = dig(subject.spec, "storageClassName"), []
    volume_name = dig(subject.spec, "volumeName")
    withheld = volume_withheld(trace, subject, volume_name) if volume_name else []
    # A class that does not exist is only a label, which volumes made by hand can carry.
    if name and not volume_name:
        below = absent(trace.optional, [Reference(STORAGE_CLASSES, None, name, "uses")])
        advice = "Create it, or make a new claim that names one of these:"
        below = [replace(each, remedy=replace(each.remedy, advice=advice)) for each in below]
    for_its_pod = events[0].reason.startswith("WaitFor") if events else _binds_late(trace, name)
    overdue = trace.now - (target.created or trace.now) > _LONGEST_PROVISIONING
    if phase == "Lost" or failures or withheld or is_wanted or (overdue and not for_its_pod):
        return subject.assessed(
            State.BLOCKED,
            Reason.CLAIM_UNBOUND,
            predicate,
            _remedy(trace, subject, events, has_failed=bool(failures)),
            quotes=quotes,
            below=withheld or below,
            since=target.created,
        )
    return subject.assessed(
        State.PROGRESSING, Reason.IN_PROGRESS, f"{predicate} yet", quotes=quotes
    )


def _remedy(
    trace: WhyTrace, subject: Subject, events: Sequence[Event], *, has_failed: bool
) -> Remedy:
    commands = trace.view.commands
    said = {event.reason for event in events if not event.reason.startswith("WaitFor")}
    if not has_failed and said == {"ExternalProvisioning"}:
        advice = "Its provisioner has said nothing. See whether that runs:"
        return Remedy(advice, (commands.kubectl("get", "pods", "--all-namespaces"),))
    is_untried = dig(subject.status, "phase") != "Lost" and said <= {"FailedBinding"}
    if is_untried and (lack := _nothing_makes_it(trace, subject)):
        return Remedy(lack, (commands.kubectl("get", "storageclasses,persistentvolumes"),))
    return Remedy("See its events:", (subject.kubectl(trace.view, "describe"),))


def _binds_late(trace: WhyTrace, class_name: str | None) -> bool:
    found = (
        trace.optional.body(STORAGE_CLASSES, _StorageClass, None, class_name)
        if class_name
        else None
    )
    return isinstance(found, _StorageClass) and found.volume_binding_mode == "WaitForFirstConsumer"


def _nothing_makes_it(trace: WhyTrace, subject: Subject) -> str | None:
    """The advice, where no provisioner will ever make its volume."""
    name, by_hand = dig(subject.spec, "storageClassName"), "Create a PersistentVolume that fits it"
    if dig(subject.spec, "volumeName"):
        return None
    # Kubernetes fills in the default class as soon as there is one.
    if name is None:
        return "It names no class, and there is no default StorageClass. Mark one, or add a volume:"
    found = trace.optional.body(STORAGE_CLASSES, _StorageClass, None, name) if name else None
    if isinstance(found, _StorageClass) and found.provisioner == "kubernetes.io/no-provisioner":
        return f"{by_hand}, as its class {name} makes none:"
    return None if name else f"{by_hand}, as it asks for one without a class:"


def _resized(trace: WhyTrace, subject: Subject) -> Assessment:
    asked = dig(subject.spec, "resources.requests.storage")
    granted = dig(subject.status, "capacity.storage")
    if not (asked and granted) or quantity(granted) >= quantity(asked):
        return SETTLED
    events = recent_events(trace.activity, subject.object, trace.now)
    # Those about its binding may still be there, and are over.
    warnings = (e for e in events if e.type != "Normal" and e.reason not in _BEFORE_BINDING)
    failures = [quote_event(event, trace.now) for event in warnings][:1]
    return subject.assessed(
        State.BLOCKED if failures else State.PROGRESSING,
        Reason.RESIZE_FAILED if failures else Reason.IN_PROGRESS,
        f"has {granted} of the {asked} that it asks for",
        Remedy("See its events:", (subject.kubectl(trace.view, "describe"),)),
        quotes=failures,
    )
