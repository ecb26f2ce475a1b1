"""Label selectors, as objects carry them."""

from collections.abc import Mapping

from kstale.model.decoding import Shape


class _Requirement(Shape, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] | None = None

    def is_met(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in (self.values or ())) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")


class Selector(Shape, frozen=True):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[_Requirement, ...] | None = None

    def matches(self, labels: Mapping[str, str]) -> bool:
        equal = (self.match_labels or {}).items() <= labels.items()
        return equal and all(each.is_met(labels) for each in self.match_expressions or ())
