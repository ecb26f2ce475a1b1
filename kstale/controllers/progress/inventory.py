"""The lists that the rules compare, each read once for a reading."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from kstale.cluster.view import View
from kstale.controllers.progress.comparison import Comparison
from kstale.controllers.progress.shapes import Pod
from kstale.model.gaps import Gap
from kstale.model.resources import PODS, Resource
from kstale.model.selectors import LabelIndex, Selector
from kstale.model.support.once import Once
from kstale.model.support.parallel import in_parallel

T = TypeVar("T")


class Unlisted(Exception):
    """A rule needs a list that could not be read, so it compares nothing."""

    def __init__(self, gap: Gap) -> None:
        self.gap = gap


class Inventory:
    """Of these namespaces, or with None of the whole cluster. Threads may share it."""

    def __init__(self, view: View, namespaces: Sequence[str] | None = None) -> None:
        self.view = view.with_own_gaps()
        self.namespaces = namespaces
        self._lists = Once[Resource, list[Any]]()
        self._indexes = Once[Resource, dict[str, list[Any]]]()
        self._labels = Once[str | None, LabelIndex[Pod]]()
        self._places = Once[str, dict[str | None, list[Pod]]]()
        self._disagreements = Once[Compare, list[Comparison]]()
        self._results = Once[Compare, dict[str, Comparison]]()

    def all(self, resource: Resource, shape: type[T]) -> list[T]:
        """A type is always asked for in the same shape. Raises Unlisted."""
        return self._lists.get(resource, lambda: self._read(resource, shape))

    def owned_by(self, uid: str, resource: Resource, shape: type[T]) -> list[T]:
        def index() -> dict[str, list[Any]]:
            by_owner = defaultdict(list)
            listed: list[Any] = self.all(resource, shape)
            for each in listed:
                if owner := each.metadata.owner:
                    by_owner[owner.uid].append(each)
            return by_owner

        return self._indexes.get(resource, index).get(uid, [])

    def owned_if_listed(self, uid: str, resource: Resource, shape: type[T]) -> list[T]:
        """For a rule that can do without them."""
        try:
            return self.owned_by(uid, resource, shape)
        except Unlisted:
            return []

    def results_of(self, rule: "Compare") -> dict[str, Comparison]:
        """By UID, for a caller that asks about one object after another."""

        def compare() -> dict[str, Comparison]:
            try:
                return {each.metadata.uid: each for each in rule(self)}
            except Unlisted:
                return {}

        return self._results.get(rule, compare)

    def disagreements_of(self, rule: "Compare") -> list[Comparison]:
        def pick() -> list[Comparison]:
            return [each for each in self.results_of(rule).values() if each.disagreement]

        return self._disagreements.get(rule, pick)

    @property
    def has_pods(self) -> bool:
        """Whether they can be listed."""
        try:
            self.all(PODS, Pod)
        except Unlisted:
            return False
        return True

    def pods_on(self, node: str) -> list[Pod]:
        def index() -> dict[str | None, list[Pod]]:
            by_node: dict[str | None, list[Pod]] = defaultdict(list)
            for pod in self.all(PODS, Pod):
                by_node[pod.spec.node_name].append(pod)
            return by_node

        return self._places.get("by node", index).get(node, [])

    def pods_in(self, namespace: str | None) -> list[Pod]:
        def index() -> dict[str | None, list[Pod]]:
            by_namespace = defaultdict(list)
            for pod in self.all(PODS, Pod):
                by_namespace[pod.metadata.namespace].append(pod)
            return by_namespace

        return self._places.get("by namespace", index).get(namespace, [])

    def pods_matching(self, namespace: str | None, selector: Selector) -> list[Pod]:
        def index() -> LabelIndex[Pod]:
            return LabelIndex((pod, pod.metadata.labels or {}) for pod in self.pods_in(namespace))

        return self._labels.get(namespace, index).matching(selector)

    def _read(self, resource: Resource, shape: type[T]) -> list[T]:
        places: Sequence[str | None] = [None]
        if self.namespaces is not None and resource.namespaced:
            places = self.namespaces
        found: list[T] = []
        for part in in_parallel(lambda each: self.view.select(resource, shape, each, None), places):
            if isinstance(part, Gap):
                raise Unlisted(part)
            found += part
        return found


Compare = Callable[[Inventory], Iterable[Comparison]]
"""A rule. It raises Unlisted."""
