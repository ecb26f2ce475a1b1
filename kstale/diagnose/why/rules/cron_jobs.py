"""The rule for a CronJob. It follows upstream's cronjob.syncCronJob."""

from collections.abc import Sequence

from kstale.controllers import finder
from kstale.controllers.progress import pauses
from kstale.diagnose.changes import leads
from kstale.diagnose.why import registry
from kstale.diagnose.why.case import SETTLED, Assessment, Case, worst_of
from kstale.diagnose.why.faults import references, workloads
from kstale.diagnose.why.faults.runs import MOST_COUNTED, Schedule, schedule_of
from kstale.diagnose.why.faults.unseen import hops_at_fault, paused
from kstale.diagnose.why.rules.jobs import JOB_FAILED, has_ended
from kstale.graph.references import look_up
from kstale.model import resources, statuses
from kstale.model.answers import State
from kstale.model.controllers import CONTROLLER_MANAGER
from kstale.model.documents import dig, whole_number
from kstale.model.findings import Remark, Remedy, backdated
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.support.clock import format_duration, format_time, parse_time
from kstale.model.support.wording import count, listing

# Many CronJobs fall due in the same second, and the controller-manager's client is throttled.
_TIME_TO_START = 30
# Upstream's manual warns that a run may never start within a shorter deadline.
_SHORTEST_DEADLINE = 10
_REPLACED_IN_A_ROW = 3
_WIDEST_OFFSET = 24 * 3600
_BAD_SCHEDULE = ("UnknownTimeZone", "UnparseableSchedule", "InvalidSchedule")


@registry.rule(
    resources.CRON_JOBS,
    reads={
        resources.CRON_JOBS: """
            spec.schedule spec.timeZone spec.suspend spec.concurrencyPolicy
            spec.startingDeadlineSeconds spec.failedJobsHistoryLimit
            spec.jobTemplate.spec.ttlSecondsAfterFinished
            status.active[].name status.lastScheduleTime status.lastSuccessfulTime
            spec.jobTemplate.spec.activeDeadlineSeconds
            spec.jobTemplate.spec.template.spec.containers[].volumeMounts[].name
            spec.jobTemplate.spec.template.spec.initContainers[].volumeMounts[].name
        """
    },
    parts=[resources.JOBS],
)
def cron_job(case: Case) -> Assessment:
    """Judge a CronJob by its latest Jobs, and by whether it has kept its schedule."""
    if dig(case.spec, "suspend") is True:
        return paused(case, pauses.pause_in_spec(case.view.commands, case.object.ref, "suspend"))
    runs = workloads.parts_of(case, resources.JOBS)
    if isinstance(runs, Assessment):
        return runs
    runs = sorted(
        (run for run in runs if not run.object.deleting),
        key=lambda run: run.object.created or 0,
    )
    going = [run for run in runs if not has_ended(run)]
    ended = [run for run in runs if run not in going]
    jobs, lacking = _by_jobs(case, going, ended), _lacking(case)
    # What its template lacks is also why its Job does not start.
    if lacking and not jobs.is_trouble:
        return lacking
    predicate = "has a Job that does not succeed" if jobs.is_trouble else "is running a Job"
    if going and dig(case.spec, "concurrencyPolicy") == "Forbid":
        schedule, began = schedule_of(case.spec), going[0].object.created or case.now
        if schedule and jobs.is_trouble and (due := schedule.due_between(began, case.now)):
            predicate += f", and has skipped {count(len(due), 'run')} for it under Forbid"
        return case.waits_for(jobs, predicate)
    own = case.waits_for(jobs, predicate)
    unseen = SETTLED if jobs.is_trouble else _without_success(case, runs, going)
    return worst_of([_by_schedule(case, runs), unseen, own])


def _by_jobs(case: Case, going: Sequence[Case], ended: Sequence[Case]) -> Assessment:
    """Judge the running Jobs and the last finished one, which stands until the template changes."""
    parts = []
    for run in (*reversed(going), *ended[-1:]):
        found = case.assess(run.object)
        if found.state is State.SETTLED:
            continue
        # A Job from an earlier template matters only if it is still there to be stuck.
        if not _is_of_an_earlier_template(case, run) or (found.is_trouble and run in going):
            parts.append(found)
        elif found.is_trouble:
            case.note(
                f"{case.label} has not run since it changed. Before that, {run.label} failed."
            )
    jobs = worst_of(parts)
    if jobs.is_trouble and (began := _failing_since(case)):
        return Assessment(jobs.state, tuple(backdated(cause, began) for cause in jobs.causes))
    return jobs


def _is_of_an_earlier_template(case: Case, run: Case) -> bool:
    began = run.object.created or case.now
    if has_ended(run) and _settings_written(case) > began:
        return True
    if case.spec_written <= began:
        return False
    wanted = dig(case.spec, "jobTemplate.spec")
    given = [key for key in wanted if key != "template"] if isinstance(wanted, dict) else []
    fields = ("template.spec", "template.metadata.annotations", "activeDeadlineSeconds", *given)
    return any(dig(wanted, field) != dig(run.spec, field) for field in fields)


def _settings_written(case: Case) -> float:
    """Return when a ConfigMap of its template was last edited. Secrets rotate, and do not count."""
    pod_spec = dig(case.spec, "jobTemplate.spec.template.spec")
    named = references.required_by(pod_spec, case.object.namespace)
    found = (look_up(case.optional, one) for one in named if one.resource == resources.CONFIG_MAPS)
    return leads.last_edit_to(case.view, [one for one in found if isinstance(one, Object)]) or 0


def _failing_since(case: Case) -> float | None:
    """Return when the first of several runs in a row was due, none of which has succeeded."""
    schedule, last = schedule_of(case.spec), parse_time(dig(case.status, "lastScheduleTime"))
    succeeded = parse_time(dig(case.status, "lastSuccessfulTime"))
    after = max(succeeded or 0, case.spec_written)
    first = next(schedule.times_after(after), None) if schedule and after else None
    return first if first and last and first < last else None


def _lacking(case: Case) -> Assessment | None:
    """Report what the template names and does not exist, which would stop the next run."""
    pod_spec = dig(case.spec, "jobTemplate.spec.template.spec")
    missing = references.absent_if_readable(
        case, references.required_by(pod_spec, case.object.namespace)
    )
    if not missing:
        return None
    predicate = (
        f"cannot start its next run without {listing(cause.object.label for cause in missing)}"
    )
    return case.assessed(State.BLOCKED, Reason.WAITING, predicate, below=missing)


def _without_success(case: Case, runs: Sequence[Case], going: Sequence[Case]) -> Assessment:
    """Report a last run that did not succeed, though no failed Job is left to show it.

    The evidence is a lastScheduleTime that is later than the lastSuccessfulTime.
    """
    started = parse_time(dig(case.status, "lastScheduleTime"))
    succeeded = parse_time(dig(case.status, "lastSuccessfulTime"))
    schedule, predicate = schedule_of(case.spec), ""
    if started is None or schedule is None or (succeeded or 0) >= started:
        return SETTLED
    if (
        not going
        and case.spec_written > started + _TIME_TO_START
        and case.document.metadata.generation > 1
    ):
        return SETTLED  # That run was of an earlier spec.
    if going and dig(case.spec, "concurrencyPolicy") == "Replace":
        after = max(succeeded or 0, case.spec_written)
        if len(schedule.due_between(after, started)) > _REPLACED_IN_A_ROW:
            predicate = "replaces each Job before it has finished"
    elif not (
        dig(case.status, "active") or any((run.object.created or 0) >= started for run in runs)
    ):
        # A Job with a very short life can succeed, and go before its CronJob has seen that.
        life = dig(case.spec, "jobTemplate.spec.ttlSecondsAfterFinished")
        keeps_no_failure = dig(case.spec, "failedJobsHistoryLimit") == 0 or life is not None
        if keeps_no_failure and whole_number(life, default=_TIME_TO_START) >= _TIME_TO_START:
            predicate = "did not succeed in its last run, whose Job is gone"
    if not predicate:
        return SETTLED
    last = f"{format_duration(case.now - succeeded)} ago" if succeeded else "never"
    return case.assessed(
        State.BLOCKED,
        JOB_FAILED,
        f"{predicate} (last success: {last})",
        case.describe(),
        since=succeeded or started,
        lasting=True,
    )


def _by_schedule(case: Case, runs: Sequence[Case]) -> Assessment:
    schedule = schedule_of(case.spec)
    if schedule is None:
        remedy = Remedy("Compare its last run with it:", (case.kubectl("get"),))
        predicate = "has a schedule or a time zone that kstale cannot read"
        return case.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, remedy)
    last = parse_time(dig(case.status, "lastScheduleTime"))
    # Its last run shows whether the controller-manager's clock is set to UTC.
    is_elsewhere = last is not None and schedule.zone is None and not schedule.has_time(last)
    allowance = _WIDEST_OFFSET if is_elsewhere else _TIME_TO_START
    after = max(last or case.object.created or case.now, _excused_until(case, runs))
    missed = schedule.due_between(after, case.now - allowance)
    if missed:
        is_refused = workloads.refused_creates(case, [run.object for run in runs], "Jobs")
        if is_refused or case.is_overdue(last, _last_change(case, runs)):
            return _missed(case, schedule, missed, runs)
        return case.too_early("is about to make up for a run")
    upcoming = next(schedule.times_after(case.now), None)
    then = f"is next due at {format_time(upcoming)}" if upcoming else "is never due"
    before = f"last started {format_duration(case.now - last)} ago" if last else "has not run yet"
    quote = Remark(f"schedule {schedule.text}", f"it {before}, and {then}")
    return Assessment(State.SETTLED, decided_by=quote)


def _last_change(case: Case, runs: Sequence[Case]) -> float:
    """Return when the spec last changed or, under Forbid, when the last Job ended."""
    forbids = dig(case.spec, "concurrencyPolicy") == "Forbid"
    ends = [statuses.finished_at(run.status) or 0 for run in runs if forbids]
    ends += [parse_time(dig(case.status, "lastSuccessfulTime")) or 0] if forbids else []
    return max([case.spec_written, *ends])


def _excused_until(case: Case, runs: Sequence[Case]) -> float:
    """Return the time before which a missed run is no fault.

    Such a run was already past its starting deadline when the CronJob was free to start it.
    """
    deadline = dig(case.spec, "startingDeadlineSeconds")
    return 0 if deadline is None else _last_change(case, runs) - whole_number(deadline)


def _missed(
    case: Case,
    schedule: Schedule,
    missed: Sequence[float],
    runs: Sequence[Case],
) -> Assessment:
    at_least = "at least " if len(missed) == MOST_COUNTED else ""
    predicate = (
        f"has missed {at_least}{count(len(missed), 'run')} of its schedule {schedule.text} "
        f"since {format_time(missed[0])}"
    )
    state, below, edit = State.BLOCKED, [], (case.kubectl("edit"),)
    remedy, lasting = Remedy("Correct its schedule or its timeZone:", edit), True
    deadline = dig(case.spec, "startingDeadlineSeconds")
    quotes = case.warnings(_BAD_SCHEDULE)[:1]
    if refused := workloads.refused_creates(case, [run.object for run in runs], "Jobs"):
        below, lasting = list(refused.causes), False
    elif deadline is not None and whole_number(deadline) < _SHORTEST_DEADLINE:
        predicate += f", as its startingDeadlineSeconds is only {deadline}"
        remedy = Remedy("Give it a minute or more to start:", edit)
    elif deadline is not None and (quotes := case.warnings(["MissSchedule"])):
        predicate += f", as its controller came more than {deadline}s late"
        remedy, lasting = Remedy("Raise its startingDeadlineSeconds:", edit), False
    elif not quotes:
        controller = finder.control_plane_component(case.view, CONTROLLER_MANAGER)
        state, below, lasting = (
            State.IGNORED,
            hops_at_fault(case, case.object, controller),
            False,
        )
    return case.assessed(
        state,
        Reason.SCHEDULE_MISSED,
        predicate,
        Remedy() if below else remedy,
        quotes=quotes[:1],
        below=below,
        since=missed[0],
        lasting=lasting,
    )
