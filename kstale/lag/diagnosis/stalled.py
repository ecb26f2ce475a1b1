"""Caches that no longer get writes, and controllers that no longer act on them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kstale.controllers.progress.rules import RULES, readers_of
from kstale.lag.diagnosis import held_back, wording
from kstale.lag.evidence import watch_cache
from kstale.lag.measurements import Measurements
from kstale.lag.settings import FILTERED_ALLOWANCE
from kstale.model import controllers
from kstale.model.findings import Remedy
from kstale.model.limits import ROUNDING
from kstale.model.reasons import Reason
from kstale.model.reports.lag import Evidence, Freshness, LagFinding, Row
from kstale.model.resources import CONFIG_MAPS, DAEMON_SETS, DEPLOYMENTS, STATEFUL_SETS
from kstale.model.support.clock import format_duration
from kstale.model.support.wording import count, listing, sentence

_BY_METRICS = (Evidence.GAUGE, Evidence.ACTIVITY)
_CONTROL_PLANE = (controllers.CONTROLLER_MANAGER, controllers.SCHEDULER)
_TYPES = {
    resource.name: resource for resource in (CONFIG_MAPS, *(rule.duty.watched for rule in RULES))
}


# By default a leader renews its Lease every 2 s.
_RENEWED_WITHIN = 5.0
_STARTS_WITHIN = 60.0
_WRITE_OTHERS_FIRST = (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS)


def watch_caches(stale: Sequence[Row], measured: Measurements) -> Iterator[LagFinding]:
    """Report the API server's stale watch caches, with the rows that they explain."""
    caches = [row for row in stale if row.evidence is Evidence.WATCH_CACHE]
    if not caches:
        return
    types = tuple(row.type_name for row in caches)
    blind = [row for row in stale if watch_cache.stale_cache_before(row, types)]
    advice = (
        f"Whatever watches {listing(types)} through that API server is blind, though kubectl get "
        "looks right. Restarting a controller will not help. Restart the API server"
    )
    yield LagFinding(
        Reason.WATCH_CACHE_STALE,
        component=controllers.API_SERVER,
        headline=(
            f"the API server's watch cache of {listing(types)} is stale, "
            f"by {wording.longest_wait(caches)} or more"
        ),
        remedy=wording.restart(controllers.API_SERVER, measured.commands, advice),
        resources=types,
        waiting=wording.number_waiting(blind, measured),
        rows=(*caches, *blind),
    )


def lone_controllers(stale: Sequence[Row], measured: Measurements) -> Iterator[LagFinding]:
    """Report each built-in controller that is silent although its cache is shown to be fresh.

    The controllers of one process share their caches, so one that fails alone is itself at fault.
    """
    own = [row for row in stale if row.is_about_manager and row.evidence not in _BY_METRICS]
    for name, rows in wording.grouped(own, lambda row: row.name).items():
        others = {row.type_name for row in stale if row.is_about_manager and row not in rows}
        if others & set(wording.types_of(rows, measured)):
            continue
        proofs = [_has_the_writes(row, measured) for row in rows]
        if not (proof := next(filter(None, proofs), None)):
            continue
        waited = wording.longest_wait(rows)
        yield LagFinding(
            Reason.CONTROLLER_SILENT,
            component=controllers.CONTROLLER_MANAGER,
            headline=f"the {name} controller has not answered for at least {waited}",
            examples=tuple(wording.examples(rows, measured)),
            conclusion=(proof, *held_back.suspicion(rows, measured)),
            remedy=Remedy(
                "It is turned off, hangs, or fails to write. Its log says which, and a restart "
                f"helps only if it hangs. Where {controllers.CONTROLLER_MANAGER} runs as Pods:",
                (wording.pods_of(controllers.CONTROLLER_MANAGER, measured.commands),),
            ),
            further_steps=tuple(wording.ways_to_check(rows, measured)),
            resources=wording.own_types_of(rows, measured),
            waiting=wording.number_waiting(rows, measured),
            rows=tuple(rows),
        )


def informers(stale: Sequence[Row], measured: Measurements) -> Iterator[LagFinding]:
    """Report the components whose own caches have stopped getting writes."""
    candidates = [
        row for row in stale if row.evidence in _BY_METRICS or row.component in _CONTROL_PLANE
    ]
    for component, rows in wording.grouped(candidates, lambda row: row.component).items():
        types = _first_stale_types(rows, measured)
        by_metrics = [row for row in rows if row.evidence in _BY_METRICS]
        by_work = [row for row in rows if row not in by_metrics]
        reason, conclusion = Reason.INFORMER_STALE, []
        if by_metrics:
            steps = _steps_by_queue(by_metrics, measured)
        else:
            liveness = judge_liveness(rows, types, measured)
            reason, conclusion, steps = liveness.reason, [*liveness.conclusion], [liveness.remedy]
        verb = "acted on" if reason == Reason.CONTROLLER_SILENT else "seen"
        waited = wording.longest_wait(rows)
        message = f"{component} has not {verb} {_changes(types)} for at least {waited}"
        details = wording.examples(by_work, measured)
        if by_work and reason != Reason.CONTROLLER_SILENT:
            details += _reach(component, types, by_work)
        steps += wording.ways_to_check(by_work, measured)
        yield LagFinding(
            reason,
            component=component,
            headline=message,
            examples=tuple(details),
            conclusion=tuple(conclusion),
            remedy=steps[0],
            further_steps=tuple(steps[1:]),
            resources=tuple(dict.fromkeys([*types, *wording.types_of(rows, measured)])),
            waiting=wording.number_waiting(rows, measured),
            rows=tuple(rows),
        )


def _has_the_writes(row: Row, measured: Measurements) -> str | None:
    """Return a sentence that shows that a controller's cache is not at fault, or None."""
    process = measured.strain.of_component(controllers.CONTROLLER_MANAGER)
    if process and (running := process.longest_running(row.name)) > max(measured.threshold, 5):
        return f"One of its workers has been on one object for {format_duration(running)}."
    for other in measured.report.having(Freshness.FRESH):
        is_its_informer = (
            other.name == controllers.CONTROLLER_MANAGER and other.type_name == row.type_name
        )
        if is_its_informer and other.evidence is Evidence.GAUGE:
            return f"Its informer of {row.resource} is fresh, so it has the writes."
    outcome = measured.outcomes.get(row)
    if outcome is None or not outcome.overdue:
        return None
    if outcome.duty.answers_by_deleting:
        return f"No other controller is seen to miss changes to {row.resource}."
    began = measured.progress.now - outcome.overdue[0].seconds + ROUNDING
    for peer in measured.progress.outcomes.values():
        if (peer.duty.watched, peer.duty.component) != (
            outcome.duty.watched,
            controllers.CONTROLLER_MANAGER,
        ):
            continue
        later = sum(at > began for at in peer.reflections.values())
        # A Pod that flaps back can make a count right by chance, even with a stale cache.
        if later > (len(outcome.overdue) if peer is outcome else 0):
            return (
                f"The {peer.duty.controller} controller has answered later changes to "
                f"{row.resource}, so the cache of those is not stale."
            )
    return None


def _first_stale_types(rows: Sequence[Row], measured: Measurements) -> list[str]:
    """Return the types whose caches are stale, leaving out those that are only a side effect.

    A controller with a stale cache of one type also leaves work undone on its other types.
    """
    if by_metrics := [row.type_name for row in rows if row.evidence in _BY_METRICS]:
        return list(dict.fromkeys(by_metrics))
    by_type = wording.grouped(rows, lambda row: row.type_name)
    types = list(by_type)
    for name, own in by_type.items():
        outcome = measured.outcomes.get(own[0])
        if outcome is None or any(row.name != own[0].name for row in own):
            continue  # Several controllers miss these writes, or a probe does.
        if outcome.duty.is_about_spec:
            # From 1.36 it skips an object until it has seen its own writes to the Pods.
            earlier = [row for row in rows if row.name == own[0].name and row not in own]
        else:
            # With a stale copy of the object, it may think that the status is right already.
            earlier = by_type.get(outcome.duty.subject.name, [])
            earlier = [row for row in earlier if row.name != own[0].name]
        # A stale cache of any other type that it reads holds it up as well.
        earlier += (
            row
            for row in rows
            if row.name != own[0].name
            and row.type_name in _TYPES
            and own[0].name in readers_of(_TYPES[row.type_name], row.component)
        )
        if any(row.type_name in types for row in earlier):
            types.remove(name)
    return types


def _changes(types: Sequence[str]) -> str:
    if len(types) == 1 and types[0] in _TYPES:
        return f"a {_TYPES[types[0]].kind} change"
    return f"changes to {listing(types)}"


def _reach(component: str, types: Sequence[str], rows: Sequence[Row]) -> list[str]:
    sentences = []
    readers = (
        name
        for type_name in types
        if type_name in _TYPES
        for name in readers_of(_TYPES[type_name], component)
    )
    if component == controllers.CONTROLLER_MANAGER and (blind := list(dict.fromkeys(readers))):
        noun = "controller" if len(blind) == 1 else "controllers"
        sentences.append(f"The same cache serves the {listing(blind, 8)} {noun}, among others.")
    answers = [row.last_answer_seconds for row in rows if row.last_answer_seconds is not None]
    if answers:
        sentences.append(
            f"The last answer from {component} came {format_duration(max(1, min(answers)))} ago."
        )
    return sentences


def _steps_by_queue(rows: Sequence[Row], measured: Measurements) -> list[Remedy]:
    steps = []
    if slow := [row for row in rows if row.queued_items]:
        queued = count(sum(row.queued_items or 0 for row in slow), "event")
        steps.append(
            Remedy(
                f"{_queues(slow)} filling ({queued}), so events arrive but are consumed too "
                "slowly. Check the process for CPU throttling or a blocked handler."
            )
        )
    if dead := [row for row in rows if row.queued_items == 0]:
        steps.append(
            Remedy(
                f"{_queues(dead)} empty, so events are not arriving. Check its connection to "
                "the API server. Only a restart of the process forces a new list.",
                (measured.commands.kubectl("get", "--raw", "/readyz?verbose"),),
            )
        )
    if any(row.queued_items is None for row in rows):
        steps.append(Remedy("Check the process's CPU and its connection to the API server."))
    young = (row for row in rows if (row.lag_seconds or 0) < FILTERED_ALLOWANCE)
    if rows[0].name not in (*_CONTROL_PLANE, controllers.API_SERVER) and (row := next(young, None)):
        steps.append(
            Remedy(
                "If an informer uses a selector or watches one namespace, this much lag is "
                f"normal. Declare it with --filtered {row.name}/{row.resource}."
            )
        )
    return steps


def _queues(rows: Sequence[Row]) -> str:
    names = list(dict.fromkeys(row.resource for row in rows))
    return (
        f"The queue of {names[0]} is" if len(names) == 1 else f"The queues of {listing(names)} are"
    )


# Whether an unresponsive component is alive, and so whether a restart will help.


class Liveness(NamedTuple):
    reason: Reason
    conclusion: tuple[str, ...]
    remedy: Remedy


def judge_liveness(rows: Sequence[Row], types: Sequence[str], measured: Measurements) -> Liveness:
    """Decide why a component has missed writes to these types, and what to do about it.

    `rows` are the stale rows of that one component.
    """
    component, commands = rows[0].component, measured.commands
    own = [row for row in measured.report.items if component in (row.name, row.component)]
    lease = next((row.controller.lease for row in own if row.controller), None)
    if lease and measured.now - lease.renewed <= _RENEWED_WITHIN:
        sign = "it holds its Lease"
    elif _has_answered_since(rows, own, measured):
        sign = "it has answered other changes since"
    else:
        doubt = "no Lease of it is visible to you, so nothing shows whether it runs"
        if lease:
            silence = format_duration(measured.now - lease.renewed)
            doubt = f"it has not renewed its Lease for {silence}, so it may have just stopped"
        advice = (
            "See whether it runs, and restart it if it does. On a managed cluster, tell the "
            "provider. Where it runs as Pods:"
        )
        remedy = Remedy(advice, (wording.pods_of(component, commands),))
        return Liveness(
            controllers.REASONS[controllers.ControllerState.UNKNOWN], (sentence(doubt),), remedy
        )

    process = measured.strain.of_component(component)
    if _could_be_failing(rows, measured):
        doubt = f"{sign}, so either its watch is stuck or its writes fail or hang"
        advice = (
            "Its log says which, and a restart helps only if that shows no failing write. On a "
            "managed cluster, ask the provider. Where it runs as Pods:"
        )
        remedy = Remedy(advice, (wording.pods_of(component, commands),))
        return Liveness(
            Reason.CONTROLLER_SILENT,
            (sentence(doubt), *held_back.suspicion(rows, measured)),
            remedy,
        )
    if process and all(process.queue_depth(row.name) == 0 for row in rows):
        sign += ", its work queues are empty"
    conclusion = f"{sign}, and the API server's cache is fresh, so its watch is stuck"
    remedy = wording.restart(component, commands, "Only a restart opens a new watch. Restart it")
    if unchecked := [name for name in types if not measured.report.has_fresh_cache(name)]:
        conclusion = (
            f"{sign}, so its watch is stuck, or else the API server's cache of "
            f"{listing(unchecked)}, which could not be checked"
        )
        remedy = Remedy(
            "A restart helps only if that cache is fresh. Have someone who may list them "
            "everywhere run this on the live cluster:",
            (commands.kstale("lag"),),
        )
    # A new leader may still be filling its caches, unless it has already written a status.
    last_answer = measured.progress.last_answer_of(component) or 0
    if lease and last_answer < lease.acquired and measured.now - lease.acquired < _STARTS_WITHIN:
        remedy = Remedy(
            "It has only just become the leader, and may still be filling its caches. Ask again "
            "in a minute:",
            (commands.kstale("lag"),),
        )
    return Liveness(Reason.INFORMER_STALE, (sentence(conclusion),), remedy)


def _could_be_failing(rows: Sequence[Row], measured: Measurements) -> bool:
    """Tell whether a sync that fails or hangs could explain the rows.

    If it does so before it writes the status, it looks just like a missed spec.
    """
    outcome = measured.outcomes.get(rows[0]) if len(rows) == 1 else None
    if outcome is None or not outcome.duty.is_about_spec:
        return False
    answers_others = (outcome.answered or 0) > _wait_began(rows, measured)
    return answers_others or outcome.duty.subject in _WRITE_OTHERS_FIRST


def _wait_began(stale: Sequence[Row], measured: Measurements) -> float:
    """Return the latest time at which the longest of these waits can have begun."""
    return measured.now - max(row.lag_seconds or 0 for row in stale) + 2 * ROUNDING


def _has_answered_since(stale: Sequence[Row], own: Sequence[Row], measured: Measurements) -> bool:
    began = _wait_began(stale, measured)
    return (measured.progress.last_answer_of(stale[0].component) or 0) > began or any(
        row.evidence is Evidence.PROBE and row.status is Freshness.FRESH for row in own
    )
