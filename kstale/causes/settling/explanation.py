"""`kstale why`: trace, wait out what is too young to judge, then ask the live questions."""

import time
from collections.abc import Iterator, Sequence

from kstale.causes.diagnosis import diagnose_named
from kstale.causes.live import LiveFindings, LiveQuestions
from kstale.causes.logs import quote_last_words, quote_logs
from kstale.causes.settling.report import Answer, WhyReport
from kstale.causes.settling.standing import Standing, State, Subject
from kstale.causes.settling.tracer import SettlingTracer
from kstale.causes.settling.unseen import IGNORED
from kstale.cluster.view import View
from kstale.controllers.attention import pause_of_changes
from kstale.controllers.pauses import Pause
from kstale.model.causes import Cause
from kstale.model.documents import dig
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.progress.patience import Patience
from kstale.support.errors import KstaleError
from kstale.support.wording import sentence


def explain(view: View, target: Object, threshold: float, live: LiveQuestions) -> WhyReport:
    patience, pause, deadline = Patience(threshold), 0.25, None
    # A dump cannot be read twice, so there a miscount counts only if `lag` has shown it to last.
    recorded = live.measure_lag() if view.is_frozen and live.measure_lag else None
    while not target.deleting:
        patience.begin_reading()
        is_last = deadline is not None and time.monotonic() > deadline
        tracer = SettlingTracer(view, patience, LiveFindings(lag=recorded))
        standing = tracer.standing(target)
        if is_last or standing.is_trouble or not patience.is_waiting:
            return _completed(tracer, patience, target, standing, live)
        deadline = deadline or time.monotonic() + threshold
        view.progress("Waiting for its controller")
        time.sleep(max(0, min(pause, deadline - time.monotonic() + 0.01)))
        view, pause = view.fresh(), pause * 2
        target = _read_again(view, target)
    deletion = diagnose_named(view, [target], live)
    answer = Answer(target, State.DELETING, deletion.items[0].causes)
    return WhyReport([answer], deletion.notes, deletion.gaps, deletion)


def _read_again(view: View, target: Object) -> Object:
    found = view.read_again([target])[target.uid]
    if isinstance(found, Gap):
        raise KstaleError(f"cannot read {target} again: {found.message}")
    if isinstance(found, Missing):
        raise KstaleError(f"{target} was deleted while kstale waited for its controller")
    return found


def _completed(
    tracer: SettlingTracer,
    patience: Patience,
    target: Object,
    standing: Standing,
    live: LiveQuestions,
) -> WhyReport:
    view, findings, notes = tracer.view, LiveFindings(lag=tracer.lag), sorted(tracer.notes)
    for cause in _chain(standing.causes):
        found = cause.found
        if found and cause.reason == IGNORED and live.measure_lag:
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
        standing = SettlingTracer(view, patience, findings).standing(target)
    if not standing.is_trouble and view.gaps:
        standing = Standing(State.UNKNOWN, standing.causes)
    subject = tracer.subject(target)
    if standing.state is State.SETTLED and isinstance(subject, Subject):
        notes += _idle_pause(view, subject)
    return WhyReport([Answer(target, standing.state, standing.causes)], notes, view.gaps)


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
