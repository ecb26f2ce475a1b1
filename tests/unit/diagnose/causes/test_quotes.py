"""A controller's own words about an object."""

from kstale.controllers.progress.activity import Activity
from kstale.diagnose.causes.quotes import quotes_about
from tests.unit.controllers.parts import KEY, WIDGET, event
from tests.unit.in_memory import (
    NOW,
    ago,
    find,
    stuck,
    view_of,
)


def quotes_of(*others, **fields):
    view = view_of(stuck("Widget", "w", KEY, **fields), *others)
    return [
        (q.source, q.text, q.age_seconds)
        for q in quotes_about(Activity(view), find(view, WIDGET), NOW)
    ]


def condition(kind, status, message, age=10):
    return {"type": kind, "status": status, "message": message, "lastTransitionTime": ago(age)}


def test_quotes_come_newest_first_from_every_place():
    progress = {"annotations": {"kopf.zalando.org/clean_up": '{"message": "retrying"}'}}
    status = {
        "conditions": [
            condition("Ready", "False", "no", age=50),
            condition("Synced", "True", "fine"),
        ]
    }
    assert quotes_of(event(20, kind="Error"), meta=progress, status=status) == [
        ("kopf handler clean_up", "retrying", None),
        ("event Failed", "it failed", 20),
        ("condition Ready=False", "no", 50),
    ]


def test_an_unknown_condition_is_quoted_without_a_guess_at_its_polarity():
    status = {
        "conditions": [condition("Frobbed", "True", "new"), condition("Odd", "False", "old", 99)]
    }
    assert [text for _, text, _ in quotes_of(status=status)] == ["new"]
