"""The rule for any type: its pause, its generation, its conditions, and then what it owns."""

import json
from dataclasses import replace

from kstale.controllers.finder import controller_of_type
from kstale.controllers.progress.kopf import handler_errors
from kstale.controllers.progress.pauses import Pause, pause_of_changes
from kstale.controllers.progress.readiness import read_status
from kstale.controllers.progress.specs import has_seen_spec, is_blank, is_unseen, spec_written
from kstale.diagnose.causes.quotes import quote_reading
from kstale.diagnose.why.assessment import (
    Assessment,
    Subject,
    WhyTrace,
    judged,
    unreadable,
    worst_of,
)
from kstale.diagnose.why.rules.overruns import overrun
from kstale.diagnose.why.rules.unseen import (
    broken_controller,
    commands_for_details,
    controllers_words,
    spec_not_seen,
)
from kstale.model.causes import Cause, Quote
from kstale.model.documents import dig
from kstale.model.gaps import Gap
from kstale.model.limits import HISTORY_AFTER
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.remedies import NO_REMEDY, Remedy
from kstale.model.reports.why import State
from kstale.model.resources import PODS, REPLICA_SETS
from kstale.model.secrecy import without_secrets
from kstale.model.statuses import Readiness, Reading, finished_at, observed_generation
from kstale.model.support.durations import format_duration, parse_time
from kstale.model.support.wording import listing

_LONGEST_WORK = 3600


def by_status(trace: WhyTrace, subject: Subject) -> Assessment:
    target, generation = subject.object, subject.document.metadata.generation
    reading = read_status(target.resource, subject.status, generation)
    readiness = Readiness.FAILED if handler_errors(subject.document) else reading.readiness
    seen = has_seen_spec(target.resource, subject.document)
    is_current = seen and not 0 < reading.generation < generation

    pause = pause_of_changes(trace.view, target, subject.document)
    if isinstance(pause, Gap):
        return unreadable(target, f"whether {subject.label} is paused")
    # A pause holds nothing while the controller has seen the spec, and is content.
    if pause and not (seen and readiness in (Readiness.READY, Readiness.SILENT)):
        return paused(subject, pause)
    if is_unseen(trace.view, target.resource, subject.document):
        return spec_not_seen(trace, subject)

    own = _by_readiness(
        trace, subject, reading._replace(readiness=readiness), seen=bool(is_current)
    )
    if own.state is State.IGNORED or target.resource.built_in:
        return own
    parts = _owned(trace, subject)
    is_explained = own.state is State.BLOCKED and parts.is_trouble
    waiting = subject.waits_for(parts, "is not ready" if is_explained else "waits for what it owns")
    quotes = tuple(q for q in controllers_words(trace, subject) if q.text) if is_explained else ()
    # An operator may be about to change what it owns, and so to clear any fault of that.
    causes = tuple(replace(each, quotes=quotes, may_be_cured=True) for each in waiting.causes)
    waiting = replace(waiting, causes=causes)
    return waiting if is_explained else worst_of([own, waiting])


def paused(subject: Subject, pause: Pause) -> Assessment:
    place = "" if pause.object.uid == subject.object.uid else f" of {pause.object.label}"
    way = "To lift that" if pause.lifts else "Leave that to whoever set it. To see who"
    return subject.assessed(
        State.PAUSED,
        Reason.PAUSED,
        f"is paused by {pause.marker}{place}",
        Remedy(f"Find out why it was paused. {way}:", (pause.command,)),
    )


def _by_readiness(trace: WhyTrace, subject: Subject, reading: Reading, *, seen: bool) -> Assessment:
    target, readiness = subject.object, reading.readiness
    if seen and readiness is Readiness.READY:
        return Assessment(State.SETTLED, decided_by=quote_reading(reading, trace.now))
    if seen and readiness is Readiness.SILENT:
        observed = observed_generation(target.resource, subject.status)
        quote = Quote("status.observedGeneration", str(observed)) if observed else None
        return Assessment(State.SETTLED, decided_by=quote)
    if readiness is Readiness.SILENT and target.resource.built_in:
        return _unclear(trace, subject, readiness, [], [])

    quotes = controllers_words(trace, subject)
    details: tuple[str, ...] = (subject.kubectl(trace.view, "describe"),)
    broken = []
    # Many built-in types are not the controller-manager's, so nobody is blamed for those.
    if not target.resource.built_in:
        controller = controller_of_type(trace.view, target.resource, target.namespace)
        broken = [broken_controller(target, controller)] if controller.is_broken else []
        if readiness in (Readiness.FAILED, Readiness.UNREADY, Readiness.BUSY):
            details = commands_for_details(trace, subject, controller)
    if readiness is Readiness.UNREADY and not broken and _is_an_untouched_default(subject):
        predicate = "is not ready, but its operator made it unasked, and nobody has set it up"
        remedy = Remedy("It may be a feature that you do not use. For more:", details)
        return subject.assessed(
            State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, remedy, quotes=quotes
        )
    if readiness in (Readiness.FAILED, Readiness.UNREADY):
        has_failed, ended = readiness is Readiness.FAILED, finished_at(subject.status)
        return subject.assessed(
            State.BLOCKED,
            Reason.REPORTS_FAILURE if has_failed else Reason.NOT_READY,
            "reports a failure" if has_failed else "is not ready",
            Remedy("For more of what its controller says:", details),
            quotes=quotes,
            below=broken,
            since=ended or parse_time(reading.since),
            lasting=has_failed and ended is not None,
        )
    if readiness is not Readiness.BUSY:
        return _unclear(trace, subject, readiness, quotes, broken)
    if broken:
        predicate = "was left half done"
        return subject.assessed(
            State.IGNORED, Reason.IGNORED, predicate, quotes=quotes, below=broken
        )
    if overdue := overrun(trace, subject, Remedy("See what it waits for:", details)):
        return overdue
    age = trace.now - max(parse_time(reading.since) or 0, spec_written(target, subject.document))
    if age <= _LONGEST_WORK:
        return subject.in_progress("is being worked on", quotes)
    return subject.assessed(
        State.UNKNOWN,
        Reason.STATUS_UNCLEAR,
        f"has said for {format_duration(age)} that it is being worked on",
        Remedy("That may be a slow task, or a stuck one. For more:", details),
        quotes=quotes,
    )


def _is_an_untouched_default(subject: Subject) -> bool:
    writes = subject.document.writes
    authors = {each.manager for each in writes if each.owns("f:spec")}
    answerers = {each.manager for each in writes if each.is_to_status and not each.is_by_a_tool}
    is_a_default = subject.object.name == "default" and not subject.object.owners
    return is_a_default and bool(authors) and authors <= answerers


def _unclear(
    trace: WhyTrace, subject: Subject, readiness: Readiness, quotes: list[Quote], below: list[Cause]
) -> Assessment:
    reason, predicate = Reason.STATUS_UNCLEAR, "has a status that kstale cannot interpret"
    advice = "To see all of it:"
    if readiness is Readiness.READY:
        predicate = "reports that it is ready, but not that this is about its current spec"
    elif is_blank(subject.status):
        reason, predicate = Reason.NO_STATUS, "has no status to judge by"
    elif not subject.object.resource.built_in:
        advice = "A [[statuses]] entry in your catalogue can say how to read it. To see all of it:"
    if readiness is Readiness.SILENT and reason == Reason.STATUS_UNCLEAR:
        quotes = [Quote("status", json.dumps(without_secrets(subject.status))), *quotes]
    remedy = Remedy(advice, (subject.kubectl(trace.view, "describe"),))
    if reason == Reason.NO_STATUS and subject.object.resource.built_in:
        remedy = NO_REMEDY
    return subject.assessed(State.UNKNOWN, reason, predicate, remedy, quotes=quotes, below=below)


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
    told = judged(assessments)
    if gaps:
        types_missed = listing(gap.resource for gap in gaps)
        told.append(unreadable(target, f"{types_missed}, of which it may own some"))
    return worst_of(told)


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
