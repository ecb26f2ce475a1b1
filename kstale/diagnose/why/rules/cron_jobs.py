"""A CronJob against its schedule, as upstream's cronjob.syncCronJob keeps it."""

from collections.abc import Sequence

from kstale.controllers.finder import control_plane_component
from kstale.controllers.progress.pauses import pause_in_spec
from kstale.controllers.progress.specs import spec_written
from kstale.diagnose.why.assessment import SETTLED, Assessment, Subject, WhyTrace, worst_of
from kstale.diagnose.why.rules.jobs import has_ended
from kstale.diagnose.why.rules.statuses import paused
from kstale.diagnose.why.rules.unseen import hops_at_fault, warnings_about
from kstale.diagnose.why.rules.workloads import parts_of, refused_creates
from kstale.diagnose.why.schedules import MOST_COUNTED, Schedule, schedule_of
from kstale.model.causes import Quote
from kstale.model.components import CONTROLLER_MANAGER
from kstale.model.documents import dig, whole_number
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.resources import JOBS
from kstale.model.statuses import finished_at
from kstale.model.support.durations import format_duration, format_time, parse_time
from kstale.model.support.wording import count

# Many CronJobs fall due in the same second, and the controller-manager's client is throttled.
_TIME_TO_START = 30
# Upstream's manual warns that a run may never start within a shorter deadline.
_SHORTEST_DEADLINE = 10
_REPLACED_IN_A_ROW = 3
_WIDEST_OFFSET = 24 * 3600
_BAD_SCHEDULE = ("UnknownTimeZone", "UnparseableSchedule", "InvalidSchedule")


def cron_job(trace: WhyTrace, subject: Subject) -> Assessment:
    if dig(subject.spec, "suspend") is True:
        return paused(subject, pause_in_spec(trace.view.commands, subject.object.ref, "suspend"))
    runs = parts_of(trace, subject, JOBS)
    if isinstance(runs, Assessment):
        return runs
    runs = sorted((r for r in runs if not r.object.deleting), key=lambda r: r.object.created or 0)
    going = [run for run in runs if not has_ended(run)]
    ended = [run for run in runs if run not in going]
    # A failure stands until a later run has succeeded.
    jobs = worst_of(trace.as_part(run.object) for run in (*reversed(going), *ended[-1:]))
    own = subject.waits_for(jobs, "has trouble in a Job" if jobs.is_trouble else "is running a Job")
    if going and dig(subject.spec, "concurrencyPolicy") == "Forbid":
        return own
    unseen = SETTLED if jobs.is_trouble else _without_success(trace, subject, runs, going)
    return worst_of([_by_schedule(trace, subject, runs), unseen, own])


def _without_success(
    trace: WhyTrace, subject: Subject, runs: Sequence[Subject], going: Sequence[Subject]
) -> Assessment:
    """A Job that failed, or was replaced, may be gone. Then only these two times show it."""
    started = parse_time(dig(subject.status, "lastScheduleTime"))
    succeeded = parse_time(dig(subject.status, "lastSuccessfulTime"))
    schedule, predicate = schedule_of(subject.spec), ""
    if started is None or schedule is None or (succeeded or 0) >= started:
        return SETTLED
    if going and dig(subject.spec, "concurrencyPolicy") == "Replace":
        after = max(succeeded or 0, spec_written(subject.object, subject.document))
        if len(schedule.due_between(after, started)) > _REPLACED_IN_A_ROW:
            predicate = "replaces each Job before it has finished"
    elif not (
        dig(subject.status, "active") or any((r.object.created or 0) >= started for r in runs)
    ):
        # A Job with a very short life can succeed, and go before its CronJob has seen that.
        life = dig(subject.spec, "jobTemplate.spec.ttlSecondsAfterFinished")
        keeps_no_failure = dig(subject.spec, "failedJobsHistoryLimit") == 0 or life is not None
        if keeps_no_failure and whole_number(life, default=_TIME_TO_START) >= _TIME_TO_START:
            predicate = "did not succeed in its last run, whose Job is gone"
    if not predicate:
        return SETTLED
    last = f"{format_duration(trace.now - succeeded)} ago" if succeeded else "never"
    return subject.assessed(
        State.BLOCKED,
        Reason.JOB_FAILED,
        f"{predicate} (last success: {last})",
        Remedy("See its events:", (subject.kubectl(trace.view, "describe"),)),
        since=succeeded or started,
    )


def _by_schedule(trace: WhyTrace, subject: Subject, runs: Sequence[Subject]) -> Assessment:
    schedule = schedule_of(subject.spec)
    if schedule is None:
        remedy = Remedy("Compare its last run with it:", (subject.kubectl(trace.view, "get"),))
        predicate = "has a schedule or a time zone that kstale cannot read"
        return subject.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, remedy)
    last = parse_time(dig(subject.status, "lastScheduleTime"))
    # Its last run shows whether the controller-manager's clock is set to UTC.
    is_elsewhere = last is not None and schedule.zone is None and not schedule.has_time(last)
    allowance = _WIDEST_OFFSET if is_elsewhere else _TIME_TO_START
    after = max(last or subject.object.created or trace.now, _excused_until(subject, runs))
    missed = schedule.due_between(after, trace.now - allowance)
    if missed:
        is_refused = refused_creates(trace, subject, [run.object for run in runs], "Jobs")
        if is_refused or trace.is_overdue(subject.object, last, _last_change(subject, runs)):
            return _missed(trace, subject, schedule, missed, runs)
        return subject.in_progress("is about to make up for a run")
    upcoming = next(schedule.times_after(trace.now), None)
    then = f"is next due at {format_time(upcoming)}" if upcoming else "is never due"
    before = f"last started {format_duration(trace.now - last)} ago" if last else "has not run yet"
    quote = Quote(f"schedule {schedule.text}", f"it {before}, and {then}")
    return Assessment(State.SETTLED, decided_by=quote)


def _last_change(subject: Subject, runs: Sequence[Subject]) -> float:
    """Of what may have kept it from running: its spec, and under Forbid its last Job."""
    forbids = dig(subject.spec, "concurrencyPolicy") == "Forbid"
    ends = [finished_at(run.status) or 0 for run in runs if forbids]
    ends += [parse_time(dig(subject.status, "lastSuccessfulTime")) or 0] if forbids else []
    return max([spec_written(subject.object, subject.document), *ends])


def _excused_until(subject: Subject, runs: Sequence[Subject]) -> float:
    """A run that was past its deadline by then is never made up for."""
    deadline = dig(subject.spec, "startingDeadlineSeconds")
    return 0 if deadline is None else _last_change(subject, runs) - whole_number(deadline)


def _missed(
    trace: WhyTrace,
    subject: Subject,
    schedule: Schedule,
    missed: Sequence[float],
    runs: Sequence[Subject],
) -> Assessment:
    at_least = "at least " if len(missed) == MOST_COUNTED else ""
    predicate = (
        f"has missed {at_least}{count(len(missed), 'run')} of its schedule {schedule.text} "
        f"since {format_time(missed[0])}"
    )
    state, below, edit = State.BLOCKED, [], (subject.kubectl(trace.view, "edit"),)
    remedy, lasting = Remedy("Correct its schedule or its timeZone:", edit), True
    deadline = dig(subject.spec, "startingDeadlineSeconds")
    quotes = warnings_about(trace, subject.object, _BAD_SCHEDULE)[:1]
    if refused := refused_creates(trace, subject, [run.object for run in runs], "Jobs"):
        below, lasting = list(refused.causes), False
    elif deadline is not None and whole_number(deadline) < _SHORTEST_DEADLINE:
        predicate += f", as its startingDeadlineSeconds is only {deadline}"
        remedy = Remedy("Give it a minute or more to start:", edit)
    elif deadline is not None and (
        quotes := warnings_about(trace, subject.object, ["MissSchedule"])
    ):
        predicate += f", as its controller came more than {deadline}s late"
        remedy, lasting = Remedy("Raise its startingDeadlineSeconds:", edit), False
    elif not quotes:
        controller = control_plane_component(trace.view, CONTROLLER_MANAGER)
        state, below, lasting = (
            State.IGNORED,
            hops_at_fault(trace, subject.object, controller),
            False,
        )
    return subject.assessed(
        state,
        Reason.SCHEDULE_MISSED,
        predicate,
        Remedy() if below else remedy,
        quotes=quotes[:1],
        below=below,
        since=missed[0],
        lasting=lasting,
    )
