"""What `@rule` declares is all that the rest of kstale needs."""

import json
import re
import textwrap
from pathlib import Path

import pytest
from msgspec.structs import replace

from kstale.diagnose.snapshot import allowed, trimming
from kstale.diagnose.why import registry
from kstale.diagnose.why.case import SETTLED
from kstale.model.answers import State
from kstale.model.documents import dig
from kstale.model.reasons import Reason
from kstale.model.resources import JOBS
from tests.unit.diagnose.why.asking import READY, answer_about, condition, why, widget
from tests.unit.in_memory import WIDGETS, body, operator, view_of

DOCS = Path(__file__).parents[4] / "docs"


@pytest.fixture
def declare_a_rule():
    """For Widgets, and only until the test ends."""

    def declare(**declaration):
        @registry.rule(WIDGETS, **declaration)
        def by_its_gears(case):
            if dig(case.spec, "gears") == 0:
                return case.assessed(State.BLOCKED, "NoGears", "has no gears", case.describe())
            return SETTLED

        forget_the_fields()

    def forget_the_fields():
        allowed.fields_by_type.cache_clear()
        trimming._allowed_for.cache_clear()

    yield declare
    del registry._rules[WIDGETS]
    forget_the_fields()


BROKEN = body("Widget", "w", spec={"gears": 0, "password": "hunter2"})


def test_one_declaration_reaches_why_doctor_and_the_snapshot(declare_a_rule):
    declare_a_rule(reads={WIDGETS: "spec.gears"})
    assert why(BROKEN) == ("blocked", "NoGears")
    assert trimming.trimmed(view_of(), WIDGETS, json.dumps(BROKEN).encode())["spec"] == {"gears": 0}


def test_the_recipe_in_the_manual_works(declare_a_rule):
    declare_a_rule()
    del registry._rules[WIDGETS]
    manual = (DOCS / "contributing/architecture.md").read_text()
    recipe, its_test = map(textwrap.dedent, re.findall(r"```python\n(.*?)```", manual, re.S))
    exec(recipe, {})
    assert why(BROKEN) == ("blocked", "NoGears")
    exec(its_test, defined := {})
    defined["test_a_widget_needs_its_issuer"]()
    failing = body("Issuer.acme.io", "ca", status={"phase": "Failed"})
    assert why(body("Widget", "w", spec={"issuer": {"name": "ca"}}), failing) == (
        "blocked",
        "ReportsFailure",
    )


def test_a_rule_can_keep_just_the_presence_of_a_field(declare_a_rule):
    declare_a_rule(reads={WIDGETS: "spec.password? spec.token?"})
    kept = trimming.trimmed(view_of(), WIDGETS, json.dumps(BROKEN).encode())
    assert kept["spec"] == {"password": "(withheld)"}


@pytest.mark.parametrize(
    ("status", "expected"),
    [({"phase": "Failed"}, ("blocked", "ReportsFailure")), (None, ("settled",))],
)
def test_a_rule_hides_nothing_that_the_status_reports(declare_a_rule, status, expected):
    declare_a_rule(reads={WIDGETS: "spec.gears"})
    assert why(body("Widget", "w", spec={"gears": 3}, status=status)) == expected


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({}, ("ignored", "ControllerDown", "NoGears")),
        ({"cluster.x-k8s.io/paused": ""}, ("blocked", "NoGears", "Paused")),
    ],
)
def test_a_rules_fault_hides_no_other(declare_a_rule, annotations, expected):
    declare_a_rule(reads={WIDGETS: "spec.gears"})
    status = {"observedGeneration": 4, "conditions": [READY]}
    unseen = widget(status, spec={"gears": 0}, annotations=annotations)
    assert why(unseen, operator(ready=0)) == expected


def test_a_rules_fault_explains_a_bad_status_and_quotes_it(declare_a_rule):
    declare_a_rule(reads={WIDGETS: "spec.gears"})
    jammed = condition("Ready", "False", "Jammed", message="it does not turn")
    broken = widget({"observedGeneration": 5, "conditions": [jammed]}, spec={"gears": 0})
    (cause,) = answer_about(broken).causes
    assert (cause.reason, cause.quotes[0].text) == ("NoGears", "it does not turn")


def test_the_tables_catch_a_field_that_is_not_declared(declare_a_rule):
    declare_a_rule()
    with pytest.raises(AssertionError, match="lacks a field"):
        why(BROKEN)


def test_the_tables_catch_a_suspect_that_picks_too_little(declare_a_rule):
    declare_a_rule(reads={WIDGETS: "spec.gears"}, suspect=lambda _, widget: widget.spec["gears"])
    with pytest.raises(AssertionError, match="doctor misses"):
        why(BROKEN)


def test_a_type_cannot_have_two_rules():
    registry.all_rules()
    with pytest.raises(ValueError, match="has two rules"):
        registry.rule(JOBS)(lambda case: SETTLED)


def test_the_manual_explains_every_reason():
    manual = "".join(page.read_text() for page in DOCS.rglob("*.md"))
    declared = {reason for rule in registry.all_rules().values() for reason in rule.reasons}
    assert not declared & set(Reason)
    assert [name for name in (*declared, *Reason) if name and f"`{name}`" not in manual] == []


def test_a_rule_that_cannot_tell_hides_no_failure(declare_a_rule):
    declare_a_rule()
    doubtful = replace(
        registry._rules[WIDGETS],
        judge=lambda case: case.assessed(State.UNKNOWN, Reason.NO_STATUS, "has a silent store"),
    )
    registry._rules[WIDGETS] = doubtful
    assert why(body("Widget", "w", status={"phase": "Failed"})) == ("blocked", "ReportsFailure")
