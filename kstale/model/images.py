"""The parts of an image's reference."""

import re

REFERENCE = re.compile(r"(?P<repository>[\w./:-]+?)(:(?P<tag>\w[\w.-]*))?(@(?P<digest>\w+:\w+))?")


def name_of(image: str) -> str:
    """Return the last part of an image's repository, which is the same in every mirror."""
    parts = REFERENCE.fullmatch(image)
    return (parts["repository"] if parts else image).rpartition("/")[2]
