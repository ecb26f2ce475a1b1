"""`kstale wait`: asking `why` after every change, until its answers decide.

This judges no object. It only knows which answers end a wait, and which get more time.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.controllers.progress import specs
from kstale.controllers.progress.work import Patience
from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.why.applied import Manifest, not_applied
from kstale.diagnose.why.case import Assessment, Case, unreadable
from kstale.diagnose.why.explanation import Traced, completed
from kstale.diagnose.why.soaking import Soak
from kstale.diagnose.why.tracer import WhyTracer
from kstale.graph.declarations import POD_TEMPLATES
from kstale.model import statuses
from kstale.model.answers import Answer, State
from kstale.model.documents import Document, dig, loosely
from kstale.model.findings import Finding, Remedy
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.reports.finalizers import LiveAnswers
from kstale.model.reports.why import Result, WaitReport
from kstale.model.resources import CRON_JOBS, JOBS
from kstale.model.support.clock import clock

_LAST_READING = 2
"""A soak starts with a reading, which can come a moment after the timeout."""


class Readings(Protocol):
    """A cluster that is being watched."""

    def readings(self, until: float) -> Iterator[View]: ...

    def view(self) -> View: ...

    def forget(self) -> None: ...

    def last_state_of(self, deleted: Object) -> Document | None: ...


class Limits(Struct, frozen=True):
    timeout: float
    patience: float
    threshold: float
    soak: float = 0


class _Round(Struct):
    """What one reading shows."""

    tracer: WhyTracer
    traced: list[Traced] = []
    answers: list[Answer] = []
    own: dict[str, Answer] = {}
    """The answers that only a wait can give, by UID."""


class Wait:
    def __init__(
        self,
        targets: Sequence[Object],
        limits: Limits,
        live: LiveQuestions,
        began: float,
        manifests: Mapping[str, Manifest] | None = None,
    ) -> None:
        """Set up a wait.

        `began` is the monotonic time from which the timeout runs. `manifests` has what the files
        ask of each target, by its UID.
        """
        uids = {target.uid for target in targets}
        # An owner answers for its Pods, which it is free to replace.
        self._targets = [
            target
            for target in targets
            if not any(owner.controller and owner.uid in uids for owner in target.owners)
        ] or targets
        self._limits, self._live, self._began = limits, live, began
        self._manifests = manifests or {}
        self._soak = Soak(limits.soak)
        self._completed: set[str] = set()
        self._patience = Patience(limits.threshold)
        self._templates: dict[str, Any] = {}
        self._unwell_since: dict[tuple[str, bool], float] = {}

    def run(
        self,
        watched: Readings,
        afresh: Callable[[], View],
        tell: Callable[[Sequence[Answer], float], None],
    ) -> WaitReport:
        """Wait until there is a result. `tell` gets each reading's answers, and the time so far."""
        began, limits = self._began, self._limits
        # The timeout is for settling. A soak that has begun by then runs to its end.
        for view in watched.readings(until=began + limits.timeout + limits.soak + _LAST_READING):
            found = self._judge(view, watched)
            tell(found.answers, clock.monotonic() - began)
            allowed = limits.timeout + (limits.soak if self._soak.has_begun else 0)
            is_over = clock.monotonic() - began > allowed
            result = self._result(found, is_over)
            if result is Result.SETTLED:
                watched.forget()
                found = self._judge(watched.view(), watched)
            elif result:
                # Two watches are two moments, so bad news is read again before it is told.
                found = self._judge(afresh(), watched)
            if result and (result := self._result(found, is_over)):
                break
        return self._report(found, result or Result.TIMEOUT, clock.monotonic() - began)

    def _judge(self, view: View, watched: Readings) -> _Round:
        self._patience.begin_reading()
        found = _Round(WhyTracer(view, self._patience, LiveAnswers()))
        now = view.read_again(self._targets)
        for target in self._targets:
            current = now[target.uid]
            own: Answer | None
            if target.resource == JOBS and self._has_completed(target, view, watched):
                answer = own = Answer(target, State.SETTLED, ())
            elif isinstance(current, Object) and not current.deleting:
                standing = found.tracer.assess(current)
                answer = Answer(current, standing.state, standing.causes, standing.decided_by)
                own = (
                    not_applied(view, current, self._manifests.get(target.uid))
                    or self._replaced(found.tracer, current)
                    or self._soak.broken_by_a_restart(found.tracer, answer)
                    or _existing(view, answer)
                    or _idle(found.tracer, answer, is_soaking=self._soak.has_begun)
                )
            else:
                answer = own = _absent(target, current)
            if own:
                found.own[target.uid] = own
            else:
                found.traced.append(Traced(answer.object, found.tracer))
            found.answers.append(own or answer)
        return found

    def _has_completed(self, job: Object, view: View, watched: Readings) -> bool:
        """Tell whether a Job has completed, even if its ttlSecondsAfterFinished has removed it."""
        if job.uid not in self._completed:
            found = watched.last_state_of(job) or view.body(JOBS, Document, job.namespace, job.name)
            is_it = isinstance(found, Document) and found.metadata.uid == job.uid
            status = loosely(found.status) if isinstance(found, Document) and is_it else None
            if statuses.condition_named(status, "Complete").get("status") == "True":
                self._completed.add(job.uid)
        return job.uid in self._completed

    def _replaced(self, tracer: WhyTracer, target: Object) -> Answer | None:
        """Report a Pod template that has changed during the wait.

        After a rollback the workload settles, but not as it was asked to be.
        """
        case, path = tracer.case_of(target), POD_TEMPLATES.get(target.resource)
        if path is None or not isinstance(case, Case):
            return None
        template = dig({"spec": case.spec}, path)
        if self._templates.setdefault(target.uid, template) == template:
            return None
        managers = case.kubectl("get", "-o", "yaml", "--show-managed-fields")
        found = case.assessed(
            State.BLOCKED,
            Reason.TEMPLATE_REPLACED,
            "got another Pod template during the wait, as by a rollback or a later deploy",
            Remedy("To see who wrote it:", (managers,)),
            lasting=True,
        )
        return Answer(target, found.state, found.causes)

    def _result(self, found: _Round, is_over: bool) -> Result | None:
        """Return how the wait ends, or None while there is reason to go on."""
        now, since = clock.monotonic(), {}
        for answer in found.answers:
            if answer.is_trouble or answer.state is State.UNKNOWN:
                key = (answer.object.uid, answer.is_trouble)
                since[key] = self._unwell_since.get(key, now)
        self._unwell_since = since

        def is_past_hope(answer: Answer) -> bool:
            waited = now - since.get((answer.object.uid, answer.is_trouble), now)
            # What had settled gets no patience: it has not held.
            is_lasting = not all(cause.may_pass for cause in answer.causes)
            has_broken = self._soak.has_begun and answer.is_trouble
            return waited >= self._limits.patience or is_lasting or has_broken

        unsettled = [answer for answer in found.answers if answer.state is not State.SETTLED]
        if any(answer.is_trouble and is_past_hope(answer) for answer in unsettled):
            return Result.FAILED
        has_soaked = self._soak.has_held(is_settled=not unsettled)
        if not unsettled:
            return Result.SETTLED if has_soaked else None
        gaps = found.tracer.view.gaps
        is_cut_off = any(gap.reason != "Forbidden" for gap in gaps)
        if is_cut_off or any(answer.state is not State.UNKNOWN for answer in unsettled):
            is_in_doubt = all(answer.state is State.UNKNOWN for answer in unsettled)
            return (Result.UNKNOWN if is_in_doubt else Result.TIMEOUT) if is_over else None
        # No right is granted meanwhile, but a status may yet come.
        hopeful = (
            answer
            for answer in unsettled
            if not (gaps and Assessment(answer.state, answer.causes).is_unread)
        )
        return Result.UNKNOWN if is_over or all(map(is_past_hope, hopeful)) else None

    def _report(self, found: _Round, result: Result, waited: float) -> WaitReport:
        report = WaitReport(result=result, waited_seconds=round(waited, 3))
        # Writers that undo each other have had the whole wait to show.
        completed(found.traced, replace(self._live, watch_spec=None), report)
        answers = {answer.object.uid: answer for answer in report.items} | found.own
        report.items = [answers[target.uid] for target in self._targets]
        report.gaps = list(dict.fromkeys([*report.gaps, *found.tracer.view.gaps]))
        report.next = []
        report.notes += (note for note in sorted(found.tracer.notes) if note not in report.notes)
        return report


def _existing(view: View, answer: Answer) -> Answer | None:
    """Call an object settled if its type never gets a status: it only has to exist."""
    if [cause.reason for cause in answer.causes] != [Reason.NO_STATUS] or answer.causes[0].causes:
        return None
    return (
        None
        if specs.will_have_a_status(view, answer.object.resource)
        else Answer(answer.object, State.SETTLED, ())
    )


def _idle(tracer: WhyTracer, answer: Answer, *, is_soaking: bool) -> Answer | None:
    """Call a CronJob settled if it is suspended, or starts a run during a soak."""
    if answer.object.resource != CRON_JOBS:
        return None
    if is_soaking and answer.state is State.PROGRESSING:
        return Answer(answer.object, State.SETTLED, ())
    if answer.state is not State.PAUSED:
        return None
    tracer.notes.add(f"{answer.object.label} is suspended, so it starts no Job.")
    return Answer(answer.object, State.SETTLED, ())


def _absent(target: Object, current: Object | Missing | Gap) -> Answer:
    if isinstance(current, Gap):
        causes = unreadable(target, target.label).causes
        return Answer(
            target, State.UNKNOWN, tuple(_because_of(current, finding) for finding in causes)
        )
    text = "was deleted during the wait" if isinstance(current, Missing) else "is being deleted"
    cause = Finding(Reason.DELETED, target.ref, f"{target.label} {text}", is_lasting=True)
    return Answer(target, State.DELETING, (cause,))


def _because_of(gap: Gap, cause: Finding) -> Finding:
    """Add the failure itself, since a wait shows its gaps only when it ends."""
    return replace(cause, headline=f"{cause.headline}: {gap.message}")
