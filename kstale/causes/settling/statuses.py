"""The rule for any type: its pause, its generation, its conditions, and then what it owns."""

from kstale.causes.settling.standing import (
    SETTLED,
    Follow,
    Standing,
    State,
    Subject,
    unreadable,
    worst_of,
)
from kstale.causes.settling.unseen import (
    IGNORED,
    broken_controller,
    controllers_words,
    spec_not_seen,
    where_it_says_more,
)
from kstale.controllers.activity import kopf_has_handled, spec_written
from kstale.controllers.attention import pause_of_changes
from kstale.controllers.backlog import reports_generations
from kstale.controllers.controller import Controller
from kstale.controllers.failures import HISTORY_AFTER
from kstale.controllers.pauses import Pause
from kstale.controllers.quotes import handler_errors
from kstale.model.causes import roots_of
from kstale.model.documents import dig
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.resources import PODS, REPLICA_SETS
from kstale.model.statuses import Signal, finished_at, observed_generation, read_status
from kstale.support.durations import format_duration, parse_time
from kstale.support.wording import listing

_LONGEST_WORK = 3600


def by_status(trace: Follow, subject: Subject) -> Standing:
    target, generation = subject.object, subject.document.metadata.generation
    signal = read_status(subject.status, generation).signal
    if handler_errors(subject.document):
        signal = Signal.FAILED
    seen = _has_seen_spec(trace, subject, signal)

    pause = pause_of_changes(trace.view, target, subject.document)
    if isinstance(pause, Gap):
        return unreadable(target, f"whether {subject.label} is paused")
    # A pause holds nothing while the controller has seen the spec, and is content.
    if pause and not (seen and signal in (Signal.READY, Signal.SILENT)):
        return paused(subject, pause)
    if seen is False:
        return spec_not_seen(trace, subject)

    own = _by_signal(trace, subject, signal, seen=bool(seen))
    if own.state is State.IGNORED or target.resource.built_in:
        return own
    parts = _owned(trace, subject)
    if own.state is State.BLOCKED and parts.is_trouble:
        quotes = controllers_words(trace, subject)
        return subject.stands(
            parts.state, "Waiting", "is not ready", quotes=quotes, below=parts.causes
        )
    return worst_of([own, subject.waits_for(parts, "waits for what it owns")])


def paused(subject: Subject, pause: Pause) -> Standing:
    place = "" if pause.object.uid == subject.object.uid else f" of {pause.object.label}"
    way = "To lift that" if pause.lifts else "Leave that to whoever set it. To see who"
    return subject.stands(
        State.PAUSED,
        "Paused",
        f"is paused by {pause.marker}{place}",
        advice=f"Find out why it was paused. {way}:",
        fix=(pause.command,),
    )


def _has_seen_spec(trace: Follow, subject: Subject, signal: Signal) -> bool | None:
    """None where nothing says."""
    target, generation = subject.object, subject.document.metadata.generation
    observed = observed_generation(target.resource, subject.status)
    if observed is not None:
        return observed >= generation
    if (handled := kopf_has_handled(subject.document)) is not None:
        return handled
    if not target.resource.status_is_apart:
        return None
    if signal is not Signal.SILENT:
        # There has been only one spec, so the status can be about no other.
        return True if generation <= 1 else None
    return False if reports_generations(trace.view, target.resource) else None


def _by_signal(trace: Follow, subject: Subject, signal: Signal, *, seen: bool) -> Standing:
    target = subject.object
    if seen and signal in (Signal.READY, Signal.SILENT):
        return SETTLED
    describe = [subject.kubectl(trace.view, "describe")]
    if signal is Signal.SILENT and target.resource.built_in:
        return subject.stands(State.UNKNOWN, "NoStatus", "has no status to judge by")

    quotes = controllers_words(trace, subject)
    # Many built-in types are not the controller-manager's, so nobody is blamed for those.
    controller = None if target.resource.built_in else _controller_of(trace, subject)
    broken = [broken_controller(target, controller)] if controller and controller.is_broken else []
    if signal in (Signal.FAILED, Signal.UNREADY):
        return subject.stands(
            State.BLOCKED,
            "ReportsFailure" if signal is Signal.FAILED else "NotReady",
            "reports a failure" if signal is Signal.FAILED else "is not ready",
            advice="Clear what it reports. For more:",
            fix=where_it_says_more(trace, subject, controller) if controller else describe,
            quotes=quotes,
            below=broken,
        )
    if signal is Signal.BUSY and not broken and (age := _busy_for(trace, subject)) > _LONGEST_WORK:
        return subject.stands(
            State.UNKNOWN,
            "StatusUnclear",
            f"has said for {format_duration(age)} that it is being worked on",
            advice="That may be a slow task, or a stuck one. For more:",
            fix=where_it_says_more(trace, subject, controller) if controller else describe,
            quotes=quotes,
        )
    if signal is Signal.BUSY:
        state, reason = (State.IGNORED, IGNORED) if broken else (State.PROGRESSING, "InProgress")
        predicate = "was left half done" if broken else "is being worked on"
        return subject.stands(state, reason, predicate, quotes=quotes, below=broken)
    predicate = {
        Signal.READY: "reports that it is ready, but not for which spec",
        Signal.UNCLEAR: "has a status that kstale cannot interpret",
        Signal.SILENT: "has no status to judge by",
    }[signal]
    return subject.stands(
        State.UNKNOWN,
        "NoStatus" if signal is Signal.SILENT else "StatusUnclear",
        predicate,
        advice="Judge it yourself:",
        fix=describe,
        quotes=quotes,
        below=broken,
    )


def _busy_for(trace: Follow, subject: Subject) -> float:
    began = parse_time(read_status(subject.status, subject.document.metadata.generation).since)
    return trace.now - max(began or 0, spec_written(subject.object, subject.document))


def _controller_of(trace: Follow, subject: Subject) -> Controller:
    target, activity = subject.object, trace.controllers.activity
    since = spec_written(target, subject.document)
    signs = activity.signs_after(target, subject.document, since)
    return trace.controllers.of_object(target, signs, since if subject.status else None)


def _owned(trace: Follow, subject: Subject) -> Standing:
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
    standings = [
        trace.as_part(part)
        for part in sorted(parts, key=lambda each: each.order)
        if not _is_at_rest(trace, part, is_newest=newest[part.resource] is part)
    ]
    # A part that cannot be judged, such as a Service, is no reason to doubt its owner's word.
    told = [each for each in standings if each.state is not State.UNKNOWN or _is_unread(each)]
    if gaps:
        types_missed = listing(gap.resource for gap in gaps)
        told.append(unreadable(target, f"{types_missed}, of which it may own some"))
    return worst_of(told)


def _is_unread(standing: Standing) -> bool:
    return any(root.reason == "Unreadable" for root in roots_of(standing.causes).values())


def _is_at_rest(trace: Follow, part: Object, *, is_newest: bool) -> bool:
    """Finished Pods, past runs, old revisions and what its owner has suspended are no cause."""
    subject = trace.subject(part)
    if isinstance(subject, Standing):
        return False
    if part.resource == PODS:
        return dig(subject.status, "phase") in ("Succeeded", "Failed")
    if part.resource == REPLICA_SETS:
        return bool(dig(subject.spec, "replicas") == 0)
    if (ended := finished_at(subject.status)) is not None:
        return not is_newest or trace.now - ended > HISTORY_AFTER
    return part.resource.built_in and dig(subject.spec, "suspend") is True
