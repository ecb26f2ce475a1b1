"""The manual shows what kstale prints today. `make manual` brings it up to date."""

import pytest

from tests.manual.outputs import BLOCK, PAGES, stable_words
from tests.manual.scenes import record_all
from tests.sandbox.tools import LATEST


@pytest.mark.skipif(LATEST, reason="the manual's output is from the default sandbox")
def test_the_output_in_the_manual_is_current():
    transcripts = record_all()
    blocks = [each for page in PAGES for each in BLOCK.finditer(page.read_text(encoding="utf-8"))]
    assert {block["name"] for block in blocks} == transcripts.keys()
    for block in blocks:
        printed = transcripts[block["name"]]
        assert stable_words(block["text"]) == stable_words(printed), printed


def test_no_output_in_the_manual_is_written_by_hand():
    for page in PAGES:
        assert "$ kstale" not in BLOCK.sub("", page.read_text(encoding="utf-8")), page
