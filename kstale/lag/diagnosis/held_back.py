"""Controllers that something outside them holds back. A restart helps none of these."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kstale.lag.diagnosis.wording import (
    examples,
    longest_wait,
    number_waiting,
    types_of,
    waits_in,
)
from kstale.lag.evidence.suspects import PodWebhook
from kstale.lag.evidence.throttling import Throttle
from kstale.lag.measurements import Measurements
from kstale.lag.report import Evidence, Finding, NextStep, Reason, Row
from kstale.model.components import CONTROLLER_MANAGER
from kstale.model.resources import PODS
from kstale.progress.rules import collector, quotas
from kstale.support.commands import Commands
from kstale.support.durations import format_duration
from kstale.support.wording import count, listing, sentence

_NO_RESTART = "A restart will not help."
_MAKE_PODS = ("replicaset", "statefulset", "daemonset", "job")
_SLOW_CALL = 2.0
# A Pod's admission is timed from readings a second apart and from rounded timestamps.
_UNDERSTATED_BY = 4.0


def throttled(stale: Sequence[Row], measured: Measurements) -> Iterator[Finding]:
    for component, throttle in measured.throttles.items():
        if rows := [row for row in stale if row.component == component]:
            finding = throttling_finding(component, throttle, measured.commands)
            lapses = (row.note for row in rows if row.evidence is Evidence.LEASE and row.note)
            yield replace(
                finding,
                examples=(*lapses, *examples(rows, measured)),
                waiting=number_waiting(rows, measured),
                rows=tuple(rows),
            )


def throttling_finding(component: str, throttle: Throttle, commands: Commands) -> Finding:
    route = throttle.route
    verb = "throttles" if throttle.proof else "probably throttles"
    return Finding(
        Reason.THROTTLED,
        component,
        f"the API server {verb} {component}",
        (),
        (
            f"{route.schema.label} sends its requests to the priority level {route.level.name}, "
            f"which has {route.shares:,} of the server's {count(route.all_shares, 'share')}.",
            throttle.proof
            or "Only the API server's metrics would prove it, and they cannot be read.",
        ),
        (
            NextStep(
                f"{_NO_RESTART} Raise nominalConcurrencyShares, or send it to another level:",
                commands.kubectl("edit", route.level.label),
            ),
        ),
        route.level,
    )


def slow_webhooks(stale: Sequence[Row], measured: Measurements) -> Iterator[Finding]:
    # Its workers all wait for the webhook, so whatever else it owes waits too.
    owing = [row for row in stale if row in measured.outcomes and row.name in _MAKE_PODS]
    for wait in waits_in(owing, measured):
        place = wait.object.namespace
        if not wait.disagreement.wants_pods or not (found := _slow_webhook(place, measured)):
            continue
        suspects, proof = found
        names = {row.name for row in owing if _owes_pods_in(place, row, measured)}
        rows = [row for row in stale if row.is_about_manager and row.name in names]
        first, hook = suspects[0], suspects[0].webhook
        details = [proof]
        if len(suspects) > 1:
            others = listing(each.webhook.name for each in suspects[1:])
            details.append(f"It could also be {others}; the API server's metrics would tell.")
        if first.backend_problem:
            details.append(f"{first.backend_problem.message}.")
        if hook.failure_policy == "Ignore":
            details.append("It lets a request through when it fails, so nothing reports an error.")
        yield Finding(
            Reason.WEBHOOK_SLOW,
            CONTROLLER_MANAGER,
            f"webhook {hook.name} holds up each new Pod in {place}",
            (f"{wait}.",),
            tuple(details),
            (
                NextStep(
                    f"Restarting {CONTROLLER_MANAGER} will not help. Mend the webhook's backend, "
                    "lower its timeoutSeconds, or narrow what it covers:",
                    measured.commands.kubectl("edit", first.configuration.label),
                ),
            ),
            first.configuration,
            tuple(name for name in types_of(rows, measured) if name != PODS.name),
            number_waiting(rows, measured),
            tuple(rows),
        )
        return


def wedged(stale: Sequence[Row], measured: Measurements) -> Iterator[Finding]:
    """These two watch every type, and wait until each has been listed."""
    rows = [row for row in stale if row.name in (quotas.NAME, collector.NAME)]
    # Beside other controllers that miss the same writes, the cache is the likelier cause.
    others = {row.type_name for row in stale if row.is_about_manager and row not in rows}
    rows = [row for row in rows if row.type_name not in others]
    if not (rows and measured.unlistable):
        return
    cause, names = measured.unlistable[0], list(dict.fromkeys(row.name for row in rows))
    types = listing(each.object.name for each in measured.unlistable)
    subject = (
        f"the {listing(names)} {'controller waits' if len(names) == 1 else 'controllers wait'}"
    )
    yield Finding(
        Reason.WEDGED,
        CONTROLLER_MANAGER,
        f"{subject} for {types}, which cannot be listed",
        (*examples(rows, measured), f"That has lasted at least {longest_wait(rows)}."),
        tuple(f"{each.message.removesuffix('.')}." for each in (cause, *cause.causes)),
        (NextStep(f"{_NO_RESTART} Mend that type first. To see what it lacks:", *cause.fix[:1]),),
        cause.object,
        tuple(name for name in types_of(rows, measured) if name != PODS.name),
        number_waiting(rows, measured),
        tuple(rows),
    )


def _owes_pods_in(place: str | None, row: Row, measured: Measurements) -> bool:
    waits = measured.outcomes[row].overdue
    return any(wait.disagreement.wants_pods and wait.object.namespace == place for wait in waits)


def _slow_webhook(place: str | None, measured: Measurements) -> tuple[list[PodWebhook], str] | None:
    """The suspects, the likeliest first, and what shows that one of them is slow."""
    hooks, server = measured.pod_webhooks.get(place, []), measured.strain.api_server
    timed = [(server.webhook_seconds(each.webhook.name) or 0, each) for each in hooks if server]
    seconds, slowest = max(timed, key=lambda pair: pair[0], default=(0, None))
    if slowest and seconds >= _SLOW_CALL:
        timeout = slowest.webhook.timeout_seconds
        return [
            slowest
        ], f"A call to it takes {format_duration(seconds)}, of the {timeout}s that it is allowed."
    took = measured.progress.admission_seconds.get(place, 0)
    able = [each for each in hooks if took and each.webhook.timeout_seconds >= took - 1]
    if not able:
        return None
    timing_out = [each for each in able if each.webhook.timeout_seconds <= took + _UNDERSTATED_BY]
    suspects = sorted(timing_out or able, key=lambda each: each.backend_problem is None)
    timeout = suspects[0].webhook.timeout_seconds
    proof = f"a new Pod took at least {format_duration(took)} to be admitted"
    return suspects, sentence(f"{proof}, and that webhook is allowed {timeout}s")
