"""Objects for `why`, and its answers in short."""

from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.why.explanation import explain
from kstale.model.causes import roots_of
from tests.unit.in_memory import ago, body, find, view_of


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


def answer_about(target, *others):
    view = view_of(target, *others)
    (answer,) = explain(view, [find(view, target)], 0.001, LiveQuestions()).items
    return answer


def why(target, *others):
    answer = answer_about(target, *others)
    return answer.state, *(root.reason for root in roots_of(answer.causes).values())


READY = condition("Ready", "True")
