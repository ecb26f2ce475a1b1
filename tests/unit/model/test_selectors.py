import pytest
from hypothesis import given
from hypothesis import strategies as st

from kstale.model.selectors import LabelIndex, Requirement, Selector, parse_selector

KEYS, VALUES = st.sampled_from("abc"), st.sampled_from("xy")
LABELS = st.dictionaries(KEYS, VALUES)
OPERATORS = st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist"])
REQUIREMENTS = st.builds(Requirement, KEYS, OPERATORS, st.lists(VALUES, max_size=3).map(tuple))
SELECTORS = st.builds(Selector, st.none() | LABELS, st.lists(REQUIREMENTS, max_size=2).map(tuple))


@given(st.lists(LABELS, max_size=8), SELECTORS)
def test_the_index_finds_what_trying_each_would(labelled, selector):
    expected = [number for number, labels in enumerate(labelled) if selector.matches(labels)]
    assert LabelIndex(enumerate(labelled)).matching(selector) == expected


@pytest.mark.parametrize(
    ("text", "matches"), [("n>2", True), ("n > 3", False), ("n<4,a", True), ("a<4", False)]
)
def test_a_selector_can_compare_numbers(text, matches):
    assert parse_selector(text).matches({"n": "3", "a": "x"}) == matches
