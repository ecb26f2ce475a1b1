"""`make manual`: put real output into each block of the manual that is marked for it."""

import re

from tests.manual.generate import ROOT
from tests.manual.scenes import record_all

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"<!-- output: (?P<name>[\w-]+) -->\n```\n(?P<text>.*?)```", re.DOTALL)
# Ages, counts, ports and the random endings of names.
_VARYING = re.compile(r"\S*\d\S*|\S+-[bcdfghjklmnpqrstvwxz]{5}\b\S*|\S+-[a-f]{6}\b\S*")


def stable_words(transcript):
    """What is the same in every run. Where a line wraps is not."""
    return _VARYING.sub("#", transcript.replace("│", " ")).split()


def main():
    transcripts = record_all()

    def filled(block):
        return f"<!-- output: {block['name']} -->\n```\n{transcripts[block['name']]}\n```"

    for page in PAGES:
        page.write_text(BLOCK.sub(filled, page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
