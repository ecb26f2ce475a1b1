"""Objects for the tables of `why`, and its answers in short.

Each case is put three ways: to `why`, to `doctor`, and to `why` on what a snapshot keeps of it.
A broken one must also stay broken when every message in it is replaced by nonsense.
"""

import json
import random
import string

from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.snapshot.trimming import trimmed
from kstale.diagnose.why.explanation import explain
from kstale.model.findings import roots_of, walk
from tests.unit.diagnose.doctor.asking import report_on
from tests.unit.in_memory import SERVED, THRESHOLD, ago, body, find, view_of


def condition(kind, status, reason="", generation=None, age=7200, **fields):
    fields |= {"observedGeneration": generation, "lastTransitionTime": ago(age)}
    return {"type": kind, "status": status, "reason": reason, **fields}


def widget(status, generation=5, spec=None, name="w", **meta):
    written = [{"manager": "kubectl", "time": ago(3650), "fieldsV1": {"f:spec": {}}}]
    meta = {
        "generation": generation,
        "managedFields": written,
        "creationTimestamp": ago(9000),
    } | meta
    return body("Widget", name, meta=meta, spec=spec or {}, status=status)


def event(target, reason, message="", kind="Warning", age=10, **fields):
    metadata = target["metadata"]
    said = {"type": kind, "reason": reason, "message": message, "lastTimestamp": ago(age)}
    name = f"{metadata['name']}.{reason.lower()}"
    return body("Event", name, involvedObject={"uid": metadata["uid"]}, **said, **fields)


def answer_about(target, *others):
    """What `why` says of the target. `doctor`, and `why` on a snapshot, must say the same."""
    answer = _ask_why(target, *others)
    kept = list(as_in_a_snapshot(target, *others))
    assert _in_short(_ask_why(*kept)) == _in_short(answer), (
        f"a rule's `reads` lacks a field. A snapshot keeps only these specs: "
        f"{ {body['metadata']['name']: body.get('spec') for body in kept} }"
    )
    _check_doctor(answer, target, *others)
    if answer.is_trouble:
        garbled = _ask_why(*with_nonsense([target, *others], random.Random(str(target))))
        assert garbled.is_trouble, "the verdict rests on the text of a message"
    return answer


def why(target, *others):
    """The state, and the reason of each root cause."""
    return _in_short(answer_about(target, *others))


def root_of(target, *others):
    """The one root cause."""
    (root,) = answer_about(target, *others).roots.values()
    return root


def report_about(target, *others):
    """The whole report of `why`, with its notes."""
    view = view_of(target, *others)
    return explain(view, [find(view, target)], THRESHOLD, LiveQuestions())


def with_nonsense(value, chance):
    """The same JSON, with random letters for the text of each message and Event."""
    if isinstance(value, list | tuple):
        return [with_nonsense(item, chance) for item in value]
    if not isinstance(value, dict):
        return value
    nonsense = "".join(chance.choices(string.ascii_lowercase, k=24))
    return {
        key: nonsense if key == "message" and isinstance(item, str) else with_nonsense(item, chance)
        for key, item in value.items()
    }


def _in_short(answer):
    return answer.state, *(root.reason for root in roots_of(answer.causes).values())


def _ask_why(target, *others):
    (answer,) = report_about(target, *others).items
    return answer


def as_in_a_snapshot(*bodies):
    view = view_of(*bodies)
    view.scan(None)
    for each in bodies:
        kind = {"apiVersion": each["apiVersion"], "kind": each["kind"]}
        kept = trimmed(view, SERVED.of_kind(*kind.values()), json.dumps(each).encode())
        kept["metadata"].setdefault("namespace", None)
        yield kind | kept


def _check_doctor(answer, *bodies):
    # A table may leave out an owner that plays no part, which the audit would report.
    report = report_on(*bodies, skipped=("lag", "owners"))
    blamed = [problem for problem in report.problems if answer.object.ref in problem.affected]
    if answer.state not in ("blocked", "ignored"):
        assert not blamed, f"doctor raises an alarm that why does not: {blamed[0].root.message}"
    # A run that failed long ago is history to `doctor`, which only counts it.
    elif not any("left out" in check.summary for check in report.items):
        reasons = {cause.reason for cause in walk(answer.causes)}
        has_the_cause = any(problem.root.reason in reasons for problem in report.problems)
        assert blamed or has_the_cause, f"doctor misses {reasons}: does `suspect` pick this?"


READY = condition("Ready", "True")
