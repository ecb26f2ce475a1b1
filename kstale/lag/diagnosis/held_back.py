"""Controllers that are held back by something outside them, so that a restart will not help."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kstale.controllers.progress.rules import collector, quotas
from kstale.lag.diagnosis import wording
from kstale.lag.evidence.suspects import Gatekeeper, Throttle
from kstale.lag.measurements import Measurements
from kstale.model.controllers import CONTROLLER_MANAGER
from kstale.model.findings import Remedy
from kstale.model.reasons import Reason
from kstale.model.reports.lag import Evidence, LagFinding, Row
from kstale.model.support.clock import format_duration
from kstale.model.support.commands import Commands
from kstale.model.support.wording import count, listing

_NO_RESTART = "A restart will not help."


_SLOW_CALL = 2.0
# A Pod's admission time can be understated by this much, as it comes from readings a second apart
# and from rounded timestamps.
_UNDERSTATED_BY = 4.0


def throttled(stale: Sequence[Row], measured: Measurements) -> Iterator[LagFinding]:
    for component, throttle in measured.throttles.items():
        if rows := [row for row in stale if row.component == component]:
            finding = throttling_finding(component, throttle, measured.commands)
            lapses = (row.note for row in rows if row.evidence is Evidence.LEASE and row.note)
            yield replace(
                finding,
                examples=(*lapses, *wording.examples(rows, measured)),
                waiting=wording.number_waiting(rows, measured),
                rows=tuple(rows),
            )


def throttling_finding(component: str, throttle: Throttle, commands: Commands) -> LagFinding:
    route = throttle.route
    verb = "throttles" if throttle.proof else "probably throttles"
    return LagFinding(
        Reason.CONTROLLER_THROTTLED,
        component=component,
        headline=f"the API server {verb} {component}",
        conclusion=(
            f"{route.schema.label} sends its requests to the priority level {route.level.name}, "
            f"which has {route.shares:,} of the server's {count(route.all_shares, 'share')}.",
            throttle.proof
            or "Only the API server's metrics would prove it, and they cannot be read.",
        ),
        remedy=Remedy(
            f"{_NO_RESTART} Raise nominalConcurrencyShares, or send it to another level:",
            (commands.kubectl("edit", route.level.label),),
        ),
        object=route.level,
    )


def wedged(stale: Sequence[Row], measured: Measurements) -> Iterator[LagFinding]:
    """Report a quota controller or garbage collector that waits for an unlistable type.

    These two watch every type, and wait until each has been listed.
    """
    rows = [row for row in stale if row.name in (quotas.NAME, collector.NAME)]
    # If other controllers miss the same writes, their shared cache is the likelier cause.
    others = {row.type_name for row in stale if row.is_about_manager and row not in rows}
    rows = [row for row in rows if row.type_name not in others]
    if not (rows and measured.unlistable):
        return
    cause, names = measured.unlistable[0], list(dict.fromkeys(row.name for row in rows))
    types = listing(cause.object.name for cause in measured.unlistable)
    subject = f"the {listing(names)} {'controller' if len(names) == 1 else 'controllers'}"
    verb = "waits" if len(names) == 1 else "wait"
    conclusion = [f"{finding.message.removesuffix('.')}." for finding in (cause, *cause.causes)]
    outcomes = [measured.outcomes.get(row) for row in rows]
    if not any(outcome is None or outcome.overdue for outcome in outcomes):
        verb = f"probably {verb}"
        conclusion.append("A create that failed can also leave that count too high for 5 minutes.")
    yield LagFinding(
        Reason.CONTROLLER_WEDGED,
        component=CONTROLLER_MANAGER,
        headline=f"{subject} {verb} for {types}, which cannot be listed",
        examples=(
            *wording.examples(rows, measured),
            f"That has lasted at least {wording.longest_wait(rows)}.",
        ),
        conclusion=tuple(conclusion),
        remedy=Remedy(f"{_NO_RESTART} Make that type readable again. Start here:", cause.fix[:1]),
        object=cause.object,
        resources=wording.own_types_of(rows, measured),
        waiting=wording.number_waiting(rows, measured),
        rows=tuple(rows),
    )


# Webhooks that hang or are down, and so block a write that a controller must make.


class _Culprit(NamedTuple):
    reason: Reason
    gatekeeper: Gatekeeper
    proof: tuple[str, ...]


def webhooks_at_fault(stale: Sequence[Row], measured: Measurements) -> Iterator[LagFinding]:
    """Report the webhooks that slow down or fail a built-in controller's writes."""
    culprits: dict[str, _Culprit] = {}
    held_up: dict[str, list[Row]] = {}
    own = [row for row in stale if row.is_about_manager]
    # A controller's workers all wait for the webhook, so its other work waits too.
    for rows in wording.grouped(own, lambda row: row.name).values():
        if culprit := _culprit(gatekeepers_of(rows, measured), measured):
            name = culprit.gatekeeper.webhook.name
            culprits.setdefault(name, culprit)
            held_up.setdefault(name, []).extend(rows)
    for name, (reason, gatekeeper, proof) in culprits.items():
        rows, is_slow = held_up[name], reason is Reason.WEBHOOK_SLOW
        if gatekeeper.webhook.failure_policy == "Ignore":
            proof += ("It lets a request through when it fails, so nothing reports an error.",)
        means = "lower its timeoutSeconds" if is_slow else "set its failurePolicy to Ignore"
        advice = (
            f"Restarting {CONTROLLER_MANAGER} will not help. Mend the webhook's backend, {means}, "
            "or narrow what it covers:"
        )
        yield LagFinding(
            reason,
            component=CONTROLLER_MANAGER,
            headline=f"webhook {name} {'holds up' if is_slow else 'fails'} {gatekeeper.request}",
            examples=(f"{gatekeeper.wait}.",),
            conclusion=proof,
            remedy=Remedy(
                advice, (measured.commands.kubectl("edit", gatekeeper.configuration.label),)
            ),
            object=gatekeeper.configuration,
            resources=wording.own_types_of(rows, measured),
            waiting=wording.number_waiting(rows, measured),
            rows=tuple(rows),
        )


def gatekeepers_of(rows: Sequence[Row], measured: Measurements) -> list[Gatekeeper]:
    duties = (measured.outcomes[row].duty for row in rows if row in measured.outcomes)
    return [gatekeeper for duty in duties for gatekeeper in measured.gatekeepers.get(duty, ())]


def suspicion(rows: Sequence[Row], measured: Measurements) -> list[str]:
    """Return a sentence naming any webhooks that could be the cause instead of the one given."""
    names = dict.fromkeys(gatekeeper.webhook.name for gatekeeper in gatekeepers_of(rows, measured))
    return (
        [f"Its writes go through the webhook {listing(names)}, which may be why."] if names else []
    )


def _culprit(suspects: Sequence[Gatekeeper], measured: Measurements) -> _Culprit | None:
    """Return the webhook to blame, if any, trying the strongest evidence first."""
    server = measured.strain.api_server
    for gatekeeper in suspects:
        seconds = server.webhook_seconds(gatekeeper.webhook.name) if server else None
        if seconds and seconds >= _SLOW_CALL:
            allowed = f"of the {gatekeeper.webhook.timeout_seconds}s that it is allowed"
            proof = f"A call to it takes {format_duration(seconds)}, {allowed}."
            return _Culprit(Reason.WEBHOOK_SLOW, gatekeeper, (proof,))
    for gatekeeper in suspects:
        if gatekeeper.backend_problem and gatekeeper.webhook.failure_policy != "Ignore":
            return _Culprit(
                Reason.WEBHOOK_UNAVAILABLE, gatekeeper, (f"{gatekeeper.backend_problem.message}.",)
            )
        if gatekeeper.has_failed:
            return _Culprit(
                Reason.WEBHOOK_SLOW, gatekeeper, ("An Event says that the call to it failed.",)
            )
    able = [
        gatekeeper
        for gatekeeper in suspects
        if 0 < gatekeeper.admission_seconds <= gatekeeper.webhook.timeout_seconds + 1
    ]
    timing_out = [
        gatekeeper
        for gatekeeper in able
        if gatekeeper.webhook.timeout_seconds <= gatekeeper.admission_seconds + _UNDERSTATED_BY
    ]
    likeliest = sorted(
        timing_out or able, key=lambda gatekeeper: gatekeeper.backend_problem is None
    )
    if not likeliest:
        return None
    first = likeliest[0]
    proofs = [
        f"A new Pod took at least {format_duration(first.admission_seconds)} to be admitted, and "
        f"that webhook is allowed {first.webhook.timeout_seconds}s."
    ]
    if others := {gatekeeper.webhook.name for gatekeeper in likeliest} - {first.webhook.name}:
        proofs.append(
            f"It could also be {listing(sorted(others))}; the API server's metrics would tell."
        )
    return _Culprit(Reason.WEBHOOK_SLOW, first, tuple(proofs))
