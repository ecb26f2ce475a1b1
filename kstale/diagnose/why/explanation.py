"""The steps of `kstale why`.

It judges each object, and reads the cluster again while any wait is too young to judge. Then it
asks what only a live cluster can tell (lag, logs and watches), and judges once more with that.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.controllers import unattended
from kstale.controllers.progress.missed import Search
from kstale.controllers.progress.pauses import Pause, pause_of_changes
from kstale.controllers.progress.work import Patience
from kstale.diagnose.causes import advice, quotes
from kstale.diagnose.causes.live import LiveQuestions, ReadLog, WatchSpec
from kstale.diagnose.finalizers import diagnosis
from kstale.diagnose.why.case import Assessment, Case
from kstale.diagnose.why.faults import writers
from kstale.diagnose.why.reading_ahead import read_ahead
from kstale.diagnose.why.tracer import WhyTracer
from kstale.lag.answers import findings_for
from kstale.model.answers import Answer, State
from kstale.model.documents import dig
from kstale.model.findings import walk
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.reports.finalizers import FinalizersReport, LiveAnswers
from kstale.model.reports.lag import LagReport
from kstale.model.reports.why import WhyReport
from kstale.model.resources import NAMESPACES
from kstale.model.support.parallel import WORKERS, in_parallel
from kstale.model.support.wording import sentence

_MOST_LOGS = 5
_UNATTENDED = (Reason.IGNORED, Reason.SCHEDULE_MISSED)


class Traced(NamedTuple):
    """An object, and the tracer of the reading on which it was judged."""

    object: Object
    tracer: WhyTracer


def explain(
    view: View,
    targets: Sequence[Object],
    threshold: float,
    live: LiveQuestions,
    lag: LagReport | None = None,
) -> WhyReport:
    """Say where each target stands, and why. If `lag` is known, passing it saves judging twice."""
    patience, report = Patience(threshold), WhyReport()
    # A dump cannot be read twice, so there a miscount counts only if `lag` has shown it to last.
    findings = LiveAnswers(lag=live.measure_lag() if view.is_frozen and live.measure_lag else lag)
    traced: dict[str, Traced] = {}
    pending = list(targets)
    for reading in patience.readings(view, "Waiting for a controller"):
        if reading is not view:
            for obj in pending:
                del traced[obj.uid]
            pending = _read_again(reading, pending, report)
        tracer = WhyTracer(reading, patience, findings)
        read_ahead(tracer, pending)
        traced |= {obj.uid: Traced(obj, tracer) for obj in pending}
        pending = [obj for obj in pending if _is_undecided(tracer, obj)]
        if not pending:
            break
    return completed(
        [traced[target.uid] for target in targets if target.uid in traced], live, report
    )


def _is_undecided(tracer: WhyTracer, target: Object) -> bool:
    return not (target.deleting or tracer.assess(target).is_trouble) and tracer.is_waiting(target)


def _read_again(view: View, targets: Sequence[Object], report: WhyReport) -> list[Object]:
    now = view.read_again(targets)
    report.gone += (target for target in targets if isinstance(now[target.uid], Missing))
    report.gaps += (gap for gap in now.values() if isinstance(gap, Gap))
    return [obj for obj in now.values() if isinstance(obj, Object)]


def completed(traced: Sequence[Traced], live: LiveQuestions, report: WhyReport) -> WhyReport:
    """Ask the questions that need a live cluster, and fill in the report."""
    staying = [judged for judged in traced if not judged.object.deleting]
    findings = _live_findings(staying, live, report)
    is_lag_new = any(judged.tracer.lag is not findings.lag for judged in staying)
    if is_lag_new or findings.logs or findings.versions:
        again = {tracer: tracer.again(findings) for tracer in {judged.tracer for judged in staying}}
        staying = [Traced(judged.object, again[judged.tracer]) for judged in staying]
    answers = {judged.object.uid: _answer(judged, report) for judged in staying}
    if leaving := [judged for judged in traced if judged.object.deleting]:
        view = leaving[-1].tracer.view
        report.deletion = diagnosis.diagnose_named(
            view, [judged.object for judged in leaving], live
        )
        report.notes += report.deletion.notes
        _blame_stale_operators(view, report.deletion, findings.lag, live)
        for item in report.deletion.items:
            answers[item.object.uid] = Answer(item.object, State.DELETING, item.causes)
    report.items = [answers[judged.object.uid] for judged in traced]
    for tracer in dict.fromkeys(judged.tracer for judged in (*staying, *leaving)):
        report.notes += sorted(tracer.notes)
        report.gaps += tracer.view.gaps
    report.notes, report.gaps = list(dict.fromkeys(report.notes)), list(dict.fromkeys(report.gaps))
    return report


def _blame_stale_operators(
    view: View, deletions: FinalizersReport, lag: LagReport | None, live: LiveQuestions
) -> None:
    """Where an operator runs and has not answered a deletion, add the cause that `lag` gives."""
    optional = view.with_own_gaps()
    for item in deletions.items:
        target = item.object
        is_unexplained = any(cause.reason == Reason.CONTROLLER_RUNNING for cause in item.causes)
        if target.resource.built_in or not (is_unexplained and live.measure_lag):
            continue
        waiting = optional.shared(unattended.all_waiting, Search(target.resource, target.namespace))
        for work, operator in waiting:
            if work.object.uid == target.uid:
                lag = lag or live.measure_lag()
                found = findings_for(lag, target.resource, operator.object)
                below = tuple(finding.as_cause_of(target.ref) for finding in found)
                item.causes = tuple(
                    replace(cause, causes=below)
                    if cause.reason == Reason.CONTROLLER_RUNNING
                    else cause
                    for cause in item.causes
                )


def _answer(traced: Traced, report: WhyReport) -> Answer:
    target, tracer = traced
    found = tracer.assess(target)
    if found.state is State.SETTLED and isinstance(case := tracer.case_of(target), Case):
        report.notes += _idle_pause(tracer.view, case)
    if target.resource == NAMESPACES:
        report.next.append(tracer.view.commands.kstale("doctor", namespace=target.name))
    causes = advice.with_safe_advice(tracer.view, "why", target, found.causes)
    return Answer(target, found.state, causes, found.decided_by)


def _idle_pause(view: View, case: Case) -> list[str]:
    pause = pause_of_changes(view, case.object, case.document)
    if isinstance(pause, Pause) or dig(case.spec, "paused") is True:
        marker = pause.marker if isinstance(pause, Pause) else "spec.paused"
        return [f"{case.label} is paused by {marker}, so its next change will wait."]
    return []


def _live_findings(traced: Sequence[Traced], live: LiveQuestions, report: WhyReport) -> LiveAnswers:
    tracers = list(dict.fromkeys(judged.tracer for judged in traced))
    findings = LiveAnswers(lag=tracers[0].lag if tracers else None)
    assessments = [tracer.assess(target) for target, tracer in traced]
    if live.measure_lag and any(map(_may_be_lag, assessments)):
        findings.lag = live.measure_lag()
    if live.watch_spec:
        _watch_contested(tracers, live.watch_spec, findings, report)
    if live.read_log:
        _read_logs(traced, live.read_log, findings, report)
    return findings


def _may_be_lag(assessment: Assessment) -> bool:
    reasons = {cause.reason for cause in walk(assessment.causes)}
    is_unattended = assessment.state is State.IGNORED and not reasons.isdisjoint(_UNATTENDED)
    return is_unattended or Reason.QUOTA_MISCOUNTED in reasons


def _watch_contested(
    tracers: Sequence[WhyTracer], watch_spec: WatchSpec, findings: LiveAnswers, report: WhyReport
) -> None:
    # What is in trouble has an answer already, and nobody should wait for a second one.
    calm = {
        target.uid: target
        for tracer in tracers
        for target in tracer.contested.values()
        if not tracer.assess(target).is_trouble
    }
    contested = list(calm.values())[:WORKERS]
    if contested:
        tracers[0].view.progress("Watching who writes")
    watch = functools.partial(watch_spec, is_enough=lambda seen: bool(writers.first_undoing(seen)))
    for target, versions in zip(contested, in_parallel(watch, contested), strict=True):
        if isinstance(versions, Gap):
            report.notes.append(
                sentence(f"could not watch who writes {target}: {versions.message}")
            )
        elif writers.first_undoing(versions):
            findings.versions[target.uid] = versions


def _read_logs(
    traced: Sequence[Traced], read_log: ReadLog, findings: LiveAnswers, report: WhyReport
) -> None:
    crashed = {
        cause.found.uid: (cause.found, tracer)
        for target, tracer in traced
        for cause in walk(tracer.assess(target).causes)
        if cause.found is not None and cause.found.uid in tracer.crashes
    }
    for pod, tracer in list(crashed.values())[:_MOST_LOGS]:
        name, restarted = tracer.crashes[pod.uid]
        words = quotes.quote_last_words(read_log, pod, name, previous=restarted, now=tracer.now)
        if isinstance(words, Gap):
            report.notes.append(sentence(f"could not read the log of {pod}: {words.message}"))
        else:
            findings.logs[pod.uid] = words
    for tracer in dict.fromkeys(judged.tracer for judged in traced):
        logs, notes = quotes.quote_logs(tracer, read_log)
        findings.logs |= logs
        report.notes += notes
