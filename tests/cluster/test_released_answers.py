"""A script written against a release keeps working: answers may grow, and never shrink."""

import json
from pathlib import Path

import pytest

from tests.release.answers import record
from tests.sandbox.plane import ControlPlane

RELEASED = [
    pytest.param(title, answer, id=f"{path.stem}: {title}")
    for path in sorted(Path(__file__).parents[1].glob("release/answers-*.json"))
    for title, answer in json.loads(path.read_text()).items()
]


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    with ControlPlane(leader_election=False) as plane:
        return record(plane, tmp_path_factory.mktemp("home"))


def types_in(field):
    return {word for word in field if word != "null" and not word.startswith("=")}


def test_there_is_a_release_to_compare_with():
    assert len(RELEASED) > 50


@pytest.mark.parametrize(("title", "released"), RELEASED)
def test_a_released_answer_still_holds(answers, title, released):
    now = answers[title]
    assert (now["exit"], now.get("stdout")) == (released["exit"], released.get("stdout"))
    assert set(released.get("words", ())) <= set(now.get("words", ()))
    for path, field in released.get("fields", {}).items():
        assert path in now["fields"]
        assert set(field) - {"null"} <= set(now["fields"][path]), path
        # A field that was only ever null has not shown its type.
        assert types_in(field) in (set(), types_in(now["fields"][path])), path
