"""`kstale why`: trace, wait out what is too young to judge, then ask the live questions."""

from collections.abc import Iterator, Sequence

from kstale.causes.live import LiveFindings, LiveQuestions
from kstale.causes.logs import quote_last_words, quote_logs
from kstale.cluster.view import View
from kstale.finalizers.diagnosis import diagnose_named
from kstale.model.causes import Cause
from kstale.model.documents import dig
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.progress.patience import Patience
from kstale.progress.pauses import Pause, pause_of_changes
from kstale.support.errors import KstaleError
from kstale.support.wording import sentence
from kstale.why.assessment import Assessment, State, Subject
from kstale.why.report import Answer, WhyReport
from kstale.why.tracer import WhyTracer


def explain(view: View, target: Object, threshold: float, live: LiveQuestions) -> WhyReport:
    patience = Patience(threshold)
    # A dump cannot be read twice, so there a miscount counts only if `lag` has shown it to last.
    recorded = live.measure_lag() if view.is_frozen and live.measure_lag else None
    for reading in patience.readings(view, "Waiting for its controller"):
        target = target if reading is view else _read_again(reading, target)
        if target.deleting:
            deletion = diagnose_named(reading, [target], live)
            answer = Answer(target, State.DELETING, deletion.items[0].causes)
            return WhyReport([answer], deletion.notes, deletion.gaps, deletion)
        tracer = WhyTracer(reading, patience, LiveFindings(lag=recorded))
        assessment = tracer.assess(target)
        if assessment.is_trouble:
            break
    return _completed(tracer, target, assessment, live)


def _read_again(view: View, target: Object) -> Object:
    found = view.read_again([target])[target.uid]
    if isinstance(found, Gap):
        raise KstaleError(f"cannot read {target} again: {found.message}")
    if isinstance(found, Missing):
        raise KstaleError(f"{target} was deleted while kstale waited for its controller")
    return found


def _completed(
    tracer: WhyTracer,
    target: Object,
    assessment: Assessment,
    live: LiveQuestions,
) -> WhyReport:
    view, findings, notes = tracer.view, LiveFindings(lag=tracer.lag), sorted(tracer.notes)
    for cause in _chain(assessment.causes):
        found = cause.found
        if found and cause.reason == Reason.IGNORED and live.measure_lag:
            findings.lag = live.measure_lag()
        if found and live.read_log and (crash := tracer.crashes.get(found.uid)):
            words = quote_last_words(
                live.read_log, found, crash.container, previous=crash.restarted, now=tracer.now
            )
            if isinstance(words, Gap):
                notes.append(sentence(f"could not read the log of {found}: {words.message}"))
            else:
                findings.logs[found.uid] = words
    if live.read_log:
        logs, more_notes = quote_logs(tracer, live.read_log)
        findings.logs |= logs
        notes += more_notes
    if findings.lag or findings.logs:
        assessment = WhyTracer(view, tracer.patience, findings).assess(target)
    if not assessment.is_trouble and view.gaps:
        assessment = Assessment(State.UNKNOWN, assessment.causes)
    subject = tracer.subject(target)
    if assessment.state is State.SETTLED and isinstance(subject, Subject):
        notes += _idle_pause(view, subject)
    return WhyReport([Answer(target, assessment.state, assessment.causes)], notes, view.gaps)


def _idle_pause(view: View, subject: Subject) -> list[str]:
    pause = pause_of_changes(view, subject.object, subject.document)
    if isinstance(pause, Pause) or dig(subject.spec, "paused") is True:
        marker = pause.marker if isinstance(pause, Pause) else "spec.paused"
        return [f"It is paused by {marker}, so its next change will wait."]
    return []


def _chain(causes: Sequence[Cause]) -> Iterator[Cause]:
    while causes:
        yield causes[0]
        causes = causes[0].causes
