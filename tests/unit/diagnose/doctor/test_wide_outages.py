"""Answers stay right when an outage is wide. `make bench` has the times."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kstale.model.support.spelling import Names
from tests.unit import outages
from tests.unit.diagnose.doctor.asking import problems_in

SIZE = 120


@pytest.mark.parametrize(
    ("make", "pattern"),
    [
        (outages.services_without_pods, r"app=pap-(\d+), .*nearest: app=app-\1, on 1 Pod"),
        (outages.missing_config_maps, r"setings-(\d+) .*nearest name is settings-\1\)"),
        (outages.broken_apps, r"pod/app-\d+-1-0 crashed"),
    ],
)
def test_each_app_keeps_its_own_cause(make, pattern):
    headlines = {problem.root.headline for problem in problems_in(*make(SIZE))}
    assert len(headlines) == SIZE and all(re.search(pattern, text) for text in headlines)


def test_pods_that_no_scheduler_has_placed_are_one_problem():
    (problem,) = problems_in(*outages.unplaced_pods(SIZE))
    assert len(problem.affected) == SIZE // 20


WORDS = [
    f"{team}-{app}-{kind}"
    for team in ("shop", "bank", "mail")
    for app in ("web", "cart", "ledger", "search", "auth")
    for kind in ("settings", "token", "certificate")
]


@given(st.sampled_from(WORDS), st.data())
def test_a_name_with_a_letter_left_out_is_found_among_many(name, data):
    position = data.draw(st.integers(0, len(name) - 1))
    assert Names(WORDS).nearest(name[:position] + name[position + 1 :]) == name
