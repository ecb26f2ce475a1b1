"""The manual shows what kstale prints today. `make manual` brings it up to date."""

import re

import pytest

from tests.manual.generate import ROOT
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


def test_every_link_leads_to_a_page_and_a_heading():
    for page in [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert anchor in anchors, f"{page.name} links to {path}#{anchor}"
