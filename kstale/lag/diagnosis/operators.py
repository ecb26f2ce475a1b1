"""Why an operator leaves work undone, when nothing outside it explains that.

What waits, and what it has answered since, tells the causes apart:

- It lacks a right that the work needs, or serves only other namespaces.
- It has never answered, or not since it restarted: its cache never synced.
- It has answered later changes, or its metrics show a reconcile that does not end: a stuck worker.
- Nothing later has been answered either: its watch of that type is stuck.

If two causes fit, the finding names both, and tells the user to read the operator's log. The advice
is never to run another kstale command.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kstale.controllers.progress.work import Verb
from kstale.controllers.stalls import MissingRight, Stall
from kstale.lag.diagnosis import wording
from kstale.lag.measurements import Measurements
from kstale.model.controllers import REASONS, ControllerState
from kstale.model.findings import NO_OBJECT, Remedy
from kstale.model.objects import Ref
from kstale.model.reasons import Reason
from kstale.model.reports.lag import LagFinding, Row
from kstale.model.support.clock import format_duration
from kstale.model.support.commands import Commands
from kstale.model.support.wording import listing, sentence

_LONGEST_USUAL_POLL = 300


class Cause(NamedTuple):
    reason: Reason
    conclusion: Sequence[str]
    steps: Sequence[Remedy]


def stalled_operators(stale: Sequence[Row], measured: Measurements) -> Iterator[LagFinding]:
    rows_of: dict[Stall, list[Row]] = {}
    for row in (row for row in stale if row in measured.stalls):
        rows_of.setdefault(measured.stalls[row], []).append(row)
    for stall, rows in rows_of.items():
        cause = cause_of(stall, measured.threshold, measured.commands)
        yield LagFinding(
            cause.reason,
            component=rows[0].component,
            headline=_headline(stall, cause.reason, rows),
            examples=tuple(wording.examples(rows, measured)),
            conclusion=tuple(map(sentence, cause.conclusion)),
            remedy=cause.steps[0],
            further_steps=tuple(cause.steps[1:]),
            object=_blamed(stall),
            resources=wording.types_of(rows, measured),
            waiting=wording.number_waiting(rows, measured),
            rows=tuple(rows),
        )


def _blamed(stall: Stall) -> Ref:
    if stall.confinement and stall.controller.object not in stall.confinement.operators:
        return stall.confinement.operators[0]
    return stall.controller.object or NO_OBJECT


def _headline(stall: Stall, reason: Reason, rows: Sequence[Row]) -> str:
    name, waited = rows[0].component, wording.longest_wait(rows)
    if stall.controller.object is None:
        name = f"the operator of {name}"
    kinds = list(dict.fromkeys(work.watched.kind for work in stall.works))
    changes = f"changes to {listing(f'{kind}s' for kind in kinds)}"
    if len(kinds) == 1:
        changes = f"{'an' if kinds[0][0] in 'AEIOU' else 'a'} {kinds[0]} change"
    is_sure = reason is Reason.INFORMER_STALE and not _may_hang(stall)
    return f"{name} has not {'seen' if is_sure else 'acted on'} {changes} for at least {waited}"


def cause_of(stall: Stall, threshold: float, commands: Commands) -> Cause:
    """Return the first cause that fits the evidence."""
    advice, queues = _Advice(stall, commands), stall.queues
    if stall.confinement:
        step = stall.confinement.remedy(commands)
        return Cause(Reason.CONTROLLER_FORBIDDEN, [str(stall.confinement)], [step])
    if stall.missing and not stall.controller.is_broken:
        return _lacks_a_right(stall.missing, advice)
    if stall.controller.state is not ControllerState.RUNNING:
        return _not_running(stall, advice)
    if queues and queues.longest_running > threshold:
        return _hangs(stall, queues.longest_running, advice)
    has_done_nothing = not (stall.has_worked_since or stall.has_answered_later)
    if not stall.has_answered_any or (stall.restarted and has_done_nothing):
        return _never_synced(stall, advice)
    if stall.restarted or stall.has_answered_later:
        return _passes_over(stall, advice)
    return _watch_is_stuck(stall, advice)


class _Advice:
    """The commands about one operator. Without a workload in sight, they are left out."""

    def __init__(self, stall: Stall, commands: Commands) -> None:
        self._commands, self._workload = commands, stall.controller.workload
        self._oldest = stall.works[0].object

    def read_log(self, text: str) -> Remedy:
        if self._workload is None:
            return Remedy(f"{text}.")
        ref = self._workload.ref
        words = ("logs", ref.label, "--all-containers", "--tail=50")
        return Remedy(f"{text}:", (self._commands.kubectl(*words, namespace=ref.namespace),))

    def restart(self, text: str) -> Remedy:
        if self._workload is None:
            return Remedy(f"{text}.")
        return Remedy(f"{text}:", (self._workload.restart_command(self._commands),))

    def edit_role(self, text: str, right: MissingRight) -> Remedy:
        command = self._commands.kubectl("edit", right.role.label, namespace=right.role.namespace)
        return Remedy(f"{text}:", (command,))

    def see_who_writes(self, text: str) -> Remedy:
        words = ("get", self._oldest.label, "-o", "yaml", "--show-managed-fields")
        return Remedy(
            f"{text}:", (self._commands.kubectl(*words, namespace=self._oldest.namespace),)
        )


def _not_running(stall: Stall, advice: _Advice) -> Cause:
    operator = stall.controller
    step = advice.see_who_writes("See whether it runs. To find out who last answered")
    if operator.fix:
        lead = "It does no work as it is" if operator.is_broken else "See whether it runs"
        step = Remedy(f"{lead}. To go on:", operator.fix[:1])
    facts = [f"its state is {operator.state}: {fact}" for fact in operator.evidence[:1]]
    return Cause(REASONS[operator.state], facts, [step])


def _lacks_a_right(right: MissingRight, advice: _Advice) -> Cause:
    place = f" in {right.namespace}" if right.namespace else ""
    verb = "update or patch" if right.subresource else right.verb
    name = "/".join(filter(None, [right.resource.plural, right.subresource]))
    step = advice.edit_role(f"A restart will not help. Let it {verb} {name}", right)
    return Cause(Reason.CONTROLLER_FORBIDDEN, [f"its account may not {right}{place}"], [step])


def _hangs(stall: Stall, seconds: float, advice: _Advice) -> Cause:
    conclusion = f"its metrics show a reconcile that has run for {format_duration(seconds)}"
    if stall.queues and stall.queues.waits_for_its_writes:
        conclusion += ". That may hang, or wait for a stale cache to show its own write"
    else:
        conclusion += ", so a worker is stuck or slow"
    steps = [
        advice.read_log("See what that reconcile is doing"),
        advice.restart("If it hangs, restart it"),
    ]
    return Cause(Reason.WORKER_STUCK, [conclusion], steps)


def _never_synced(stall: Stall, advice: _Advice) -> Cause:
    sign = "it runs, but has never answered any object of this type"
    if stall.restarted:
        age = format_duration(stall.now - stall.restarted)
        sign = f"it started again {age} ago, and has answered nothing since"
    right = "it may not list a type that it watches"
    if stall.unwatchable:
        right += f" (it may not {listing(map(str, stall.unwatchable))})"
    causes = f"Either {right}, or it cannot decode an object, such as {stall.works[0].object}"
    conclusion = [f"{sign}, so its cache has probably never synced", causes]
    if not stall.has_answered_any:
        conclusion.append(
            "It may also watch only other namespaces, or write no status for this type"
        )
    step = advice.read_log('A restart will not help. Its log says which, after "failed to list"')
    return Cause(Reason.CACHE_NOT_SYNCED, conclusion, [step])


def _passes_over(stall: Stall, advice: _Advice) -> Cause:
    oldest = stall.works[0].object.label
    if stall.restarted:
        age = format_duration(stall.now - stall.restarted)
        conclusion = (
            f"it listed everything {age} ago, and works, so it skips {oldest} or fails on it"
        )
        step = advice.read_log("Another restart will not help. Its log may say why")
        return Cause(Reason.CONTROLLER_SILENT, [conclusion], [step])
    works = "it has answered later changes, so its watch works"
    if not _may_hang(stall):
        conclusion = f"{works}. No worker is busy, so it skips {oldest} or fails on it"
        step = advice.read_log("Its log may say why")
        return Cause(Reason.CONTROLLER_SILENT, [conclusion], [step])
    conclusion = f"{works}. A worker is probably stuck on {oldest}, or else it skips that"
    steps = [
        advice.read_log("Its log decides"),
        advice.restart("If that shows a reconcile that never ended, restart it"),
    ]
    return Cause(Reason.WORKER_STUCK, [conclusion], steps)


def _may_hang(stall: Stall) -> bool:
    """Tell whether a worker that hangs could explain the wait."""
    if stall.queues:
        return bool(stall.queues.waiting or stall.queues.longest_running)
    return stall.has_answered_later or not stall.has_worked_since


def _watch_is_stuck(stall: Stall, advice: _Advice) -> Cause:
    lease, oldest = stall.controller.lease, stall.works[0]
    signs = ["it still renews its Lease" if lease and lease.expires > stall.now else "it runs"]
    if not _may_hang(stall):
        signs.append(
            "its work queues are empty" if stall.queues else "it has done other work since"
        )
    watched = listing(dict.fromkeys(work.watched.plural for work in stall.works))
    conclusion = [f"{listing(signs)}, so its watch of {watched} is probably stuck"]
    if oldest.child and oldest.since and not oldest.is_overdue(stall.now, _LONGEST_USUAL_POLL):
        conclusion.append("If it only polls them, this ends by itself")
    rivals = []
    # A watch ends at an object that cannot be decoded, and every new list then fails on it.
    if oldest.verb in (Verb.CREATED, Verb.CHANGED):
        rivals.append(f"it cannot decode {oldest.object.label}, the oldest that waits")
    if all(work.verb is Verb.DELETED for work in stall.works):
        rivals.append("its clean-up is slow or fails, and reports nothing")
    elif _may_hang(stall):
        rivals.append("its only worker hangs")
    if not rivals:
        return Cause(Reason.INFORMER_STALE, conclusion, [advice.restart("Restart it")])
    conclusion.append(f"It may also be that {', or that '.join(rivals)}")
    steps = [
        advice.read_log("Its log decides. If that shows an error, a restart will not help"),
        advice.restart("If it shows none, restart it"),
    ]
    return Cause(Reason.INFORMER_STALE, conclusion, steps)
