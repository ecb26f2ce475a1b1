"""Label selectors, as objects carry them."""

import re
from collections.abc import Mapping

from kstale.model.decoding import Shape


class Requirement(Shape, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] | None = None

    def is_met(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in (self.values or ())) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")

    def __str__(self) -> str:
        if self.operator in ("In", "NotIn"):
            return f"{self.key} {self.operator.lower()} ({','.join(self.values or ())})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


class Selector(Shape, frozen=True):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Requirement, ...] | None = None

    def matches(self, labels: Mapping[str, str]) -> bool:
        equal = (self.match_labels or {}).items() <= labels.items()
        return equal and all(each.is_met(labels) for each in self.match_expressions or ())

    def __str__(self) -> str:
        """As kubectl's -l takes it."""
        equal = (f"{key}={value}" for key, value in (self.match_labels or {}).items())
        return ",".join([*equal, *map(str, self.match_expressions or ())])


def parse_selector(text: str) -> Selector:
    """kubectl's syntax. Raises ValueError."""
    key, value = r"\s*([\w./-]+)\s*", r"\s*([\w.-]*)\s*"
    requirements = []
    for term in re.split(r",(?![^(]*\))", text) if text.strip() else ():
        if match := re.fullmatch(f"{key}(==?|!=){value}", term):
            operator = "NotIn" if match[2] == "!=" else "In"
            requirements.append(Requirement(match[1], operator, (match[3],)))
        elif match := re.fullmatch(rf"{key}\s(in|notin)\s*\(([\w.,\s-]*)\)\s*", term):
            values = tuple(each.strip() for each in match[3].split(","))
            requirements.append(
                Requirement(match[1], "In" if match[2] == "in" else "NotIn", values)
            )
        elif match := re.fullmatch(rf"\s*(!?){key}", term):
            requirements.append(Requirement(match[2], "DoesNotExist" if match[1] else "Exists"))
        else:
            raise ValueError(f"{term.strip()!r} is not part of a label selector")
    return Selector(match_expressions=tuple(requirements))
