"""The rule for any type: its pause, its generation, its conditions, and then what it owns."""

from kstale.controllers.finder import controller_of_type
from kstale.model.causes import roots_of
from kstale.model.documents import dig
from kstale.model.gaps import Gap
from kstale.model.limits import HISTORY_AFTER
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.resources import PODS, REPLICA_SETS
from kstale.model.statuses import Readiness, finished_at
from kstale.progress.kopf import handler_errors
from kstale.progress.pauses import Pause, pause_of_changes
from kstale.progress.readiness import read_status
from kstale.progress.specs import has_seen_spec, is_unseen, spec_written
from kstale.support.durations import format_duration, parse_time
from kstale.support.wording import listing
from kstale.why.assessment import (
    SETTLED,
    Assessment,
    State,
    Subject,
    WhyTrace,
    unreadable,
    worst_of,
)
from kstale.why.rules.unseen import (
    broken_controller,
    commands_for_details,
    controllers_words,
    spec_not_seen,
)

_LONGEST_WORK = 3600


def by_status(trace: WhyTrace, subject: Subject) -> Assessment:
    target, generation = subject.object, subject.document.metadata.generation
    readiness = read_status(subject.object.resource, subject.status, generation).readiness
    if handler_errors(subject.document):
        readiness = Readiness.FAILED
    seen = has_seen_spec(target.resource, subject.document)

    pause = pause_of_changes(trace.view, target, subject.document)
    if isinstance(pause, Gap):
        return unreadable(target, f"whether {subject.label} is paused")
    # A pause holds nothing while the controller has seen the spec, and is content.
    if pause and not (seen and readiness in (Readiness.READY, Readiness.SILENT)):
        return paused(subject, pause)
    if is_unseen(trace.view, target.resource, subject.document):
        return spec_not_seen(trace, subject)

    own = _by_readiness(trace, subject, readiness, seen=bool(seen))
    if own.state is State.IGNORED or target.resource.built_in:
        return own
    parts = _owned(trace, subject)
    if own.state is State.BLOCKED and parts.is_trouble:
        quotes = controllers_words(trace, subject)
        return subject.assessed(
            parts.state, Reason.WAITING, "is not ready", quotes=quotes, below=parts.causes
        )
    return worst_of([own, subject.waits_for(parts, "waits for what it owns")])


def paused(subject: Subject, pause: Pause) -> Assessment:
    place = "" if pause.object.uid == subject.object.uid else f" of {pause.object.label}"
    way = "To lift that" if pause.lifts else "Leave that to whoever set it. To see who"
    return subject.assessed(
        State.PAUSED,
        Reason.PAUSED,
        f"is paused by {pause.marker}{place}",
        Remedy(f"Find out why it was paused. {way}:", (pause.command,)),
    )


def _by_readiness(
    trace: WhyTrace, subject: Subject, readiness: Readiness, *, seen: bool
) -> Assessment:
    target = subject.object
    if seen and readiness in (Readiness.READY, Readiness.SILENT):
        return SETTLED
    describe = (subject.kubectl(trace.view, "describe"),)
    if readiness is Readiness.SILENT and target.resource.built_in:
        return subject.assessed(State.UNKNOWN, Reason.NO_STATUS, "has no status to judge by")

    quotes = controllers_words(trace, subject)
    # Many built-in types are not the controller-manager's, so nobody is blamed for those.
    controller = None
    if not target.resource.built_in:
        controller = controller_of_type(trace.view, target.resource, target.namespace)
    broken = [broken_controller(target, controller)] if controller and controller.is_broken else []
    if readiness in (Readiness.FAILED, Readiness.UNREADY):
        return subject.assessed(
            State.BLOCKED,
            Reason.REPORTS_FAILURE if readiness is Readiness.FAILED else Reason.NOT_READY,
            "reports a failure" if readiness is Readiness.FAILED else "is not ready",
            Remedy(
                "Clear what it reports. For more:",
                commands_for_details(trace, subject, controller) if controller else describe,
            ),
            quotes=quotes,
            below=broken,
        )
    if (
        readiness is Readiness.BUSY
        and not broken
        and (age := _busy_for(trace, subject)) > _LONGEST_WORK
    ):
        return subject.assessed(
            State.UNKNOWN,
            Reason.STATUS_UNCLEAR,
            f"has said for {format_duration(age)} that it is being worked on",
            Remedy(
                "That may be a slow task, or a stuck one. For more:",
                commands_for_details(trace, subject, controller) if controller else describe,
            ),
            quotes=quotes,
        )
    if readiness is Readiness.BUSY:
        state, reason = (
            (State.IGNORED, Reason.IGNORED) if broken else (State.PROGRESSING, Reason.IN_PROGRESS)
        )
        predicate = "was left half done" if broken else "is being worked on"
        return subject.assessed(state, reason, predicate, quotes=quotes, below=broken)
    predicate = {
        Readiness.READY: "reports that it is ready, but not for which spec",
        Readiness.UNCLEAR: "has a status that kstale cannot interpret",
        Readiness.SILENT: "has no status to judge by",
    }[readiness]
    return subject.assessed(
        State.UNKNOWN,
        Reason.NO_STATUS if readiness is Readiness.SILENT else Reason.STATUS_UNCLEAR,
        predicate,
        Remedy("Judge it yourself:", describe),
        quotes=quotes,
        below=broken,
    )


def _busy_for(trace: WhyTrace, subject: Subject) -> float:
    began = parse_time(
        read_status(
            subject.object.resource, subject.status, subject.document.metadata.generation
        ).since
    )
    return trace.now - max(began or 0, spec_written(subject.object, subject.document))


def _owned(trace: WhyTrace, subject: Subject) -> Assessment:
    view, target = trace.view, subject.object
    # Only a type with a status can give a reason.
    types = [
        each
        for each in view.resources.preferred
        if each.stored and each.status_subresource and (each.namespaced or not target.namespace)
    ]
    gaps = view.load(types, target.namespace)
    parts = [each for each in view.index.dependents(target) if each.resource in types]
    newest = {part.resource: part for part in sorted(parts, key=lambda each: each.created or 0)}
    assessments = [
        trace.as_part(part)
        for part in sorted(parts, key=lambda each: each.order)
        if not _is_at_rest(trace, part, is_newest=newest[part.resource] is part)
    ]
    # A part that cannot be judged, such as a Service, is no reason to doubt its owner's word.
    told = [each for each in assessments if each.state is not State.UNKNOWN or _is_unread(each)]
    if gaps:
        types_missed = listing(gap.resource for gap in gaps)
        told.append(unreadable(target, f"{types_missed}, of which it may own some"))
    return worst_of(told)


def _is_unread(assessment: Assessment) -> bool:
    return any(root.reason == Reason.UNREADABLE for root in roots_of(assessment.causes).values())


def _is_at_rest(trace: WhyTrace, part: Object, *, is_newest: bool) -> bool:
    """Finished Pods, past runs, old revisions and what its owner has suspended are no cause."""
    subject = trace.subject(part)
    if isinstance(subject, Assessment):
        return False
    if part.resource == PODS:
        return dig(subject.status, "phase") in ("Succeeded", "Failed")
    if part.resource == REPLICA_SETS:
        return bool(dig(subject.spec, "replicas") == 0)
    if (ended := finished_at(subject.status)) is not None:
        return not is_newest or trace.now - ended > HISTORY_AFTER
    return part.resource.built_in and dig(subject.spec, "suspend") is True
