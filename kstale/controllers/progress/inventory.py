"""Lookups over the lists of one reading: by owner, by Node and by label.

The counting rules of `lag`, and some rules of `why`, ask about thousands of objects in turn. The
View holds the lists. This builds each index over them once, so that the work stays linear.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from kstale.cluster.cache import B
from kstale.cluster.view import View
from kstale.controllers.progress.comparison import Comparison
from kstale.model.gaps import Unreadable
from kstale.model.pod_shapes import Pod
from kstale.model.resources import PODS, Resource
from kstale.model.selectors import LabelIndex, Selector
from kstale.model.support.parallel import Once


class Inventory:
    """Indexed lists of the given namespaces, or with None of the whole cluster.

    Threads may share it. A method raises Unreadable if it needs a list that cannot be read.
    """

    def __init__(self, view: View, namespaces: Sequence[str] | None = None) -> None:
        self.view = view.with_own_gaps()
        self._namespaces = namespaces
        self._indexes = Once[Resource, dict[str, list[Any]]]()
        self._labels = Once[str | None, LabelIndex[Pod]]()
        self._claims = Once[str | None, dict[str, list[Pod]]]()
        self._nodes = Once[None, dict[str, list[Pod]]]()
        self._places = Once[None, dict[str | None, list[Pod]]]()
        self._names = Once[None, dict[tuple[str | None, str], Pod]]()
        self._disagreements = Once[Compare, list[Comparison]]()
        self._results = Once[Compare, dict[str, Comparison]]()

    def all(self, resource: Resource, shape: type[B]) -> list[B]:
        if self._namespaces is None or not resource.namespaced:
            return self.view.need(resource, shape)
        if len(self._namespaces) > 1:
            self.view.prefetch(resource, shape, self._namespaces)
        return [
            body for place in self._namespaces for body in self.view.need(resource, shape, place)
        ]

    def owned_by(self, uid: str, resource: Resource, shape: type[B]) -> list[B]:
        def index() -> dict[str, list[Any]]:
            by_owner = defaultdict(list)
            listed: list[Any] = self.all(resource, shape)
            for body in listed:
                if owner := body.metadata.owner:
                    by_owner[owner.uid].append(body)
            return by_owner

        return self._indexes.get(resource, index).get(uid, [])

    def owned_if_listed(self, uid: str, resource: Resource, shape: type[B]) -> list[B]:
        """Like `owned_by`, but return nothing if the type cannot be listed."""
        try:
            return self.owned_by(uid, resource, shape)
        except Unreadable:
            return []

    def results_of(self, rule: "Compare") -> dict[str, Comparison]:
        """Run a rule once, and return its results by UID. There are none if a list fails."""

        def compare() -> dict[str, Comparison]:
            try:
                return {comparison.metadata.uid: comparison for comparison in rule(self)}
            except Unreadable:
                return {}

        return self._results.get(rule, compare)

    def disagreements_of(self, rule: "Compare") -> list[Comparison]:
        def pick() -> list[Comparison]:
            return [
                comparison
                for comparison in self.results_of(rule).values()
                if comparison.disagreement
            ]

        return self._disagreements.get(rule, pick)

    @functools.cached_property
    def has_pods(self) -> bool:
        """Whether Pods can be listed."""
        try:
            self.all(PODS, Pod)
        except Unreadable:
            return False
        return True

    def pod_named(self, namespace: str | None, name: str) -> Pod | None:
        def index() -> dict[tuple[str | None, str], Pod]:
            return {(pod.metadata.namespace, pod.metadata.name): pod for pod in self.all(PODS, Pod)}

        return self._names.get(None, index).get((namespace, name))

    def pods_on(self, node: str) -> list[Pod]:
        def index() -> dict[str, list[Pod]]:
            by_node = defaultdict(list)
            for pod in self.all(PODS, Pod):
                by_node[pod.spec.node_name].append(pod)
            return by_node

        return self._nodes.get(None, index).get(node, [])

    def pods_in(self, namespace: str | None) -> list[Pod]:
        def index() -> dict[str | None, list[Pod]]:
            by_namespace = defaultdict(list)
            for pod in self.all(PODS, Pod):
                by_namespace[pod.metadata.namespace].append(pod)
            return by_namespace

        return self._places.get(None, index).get(namespace, [])

    def users_of_claim(self, namespace: str | None, claim: str) -> list[Pod]:
        """Return the Pods that name a claim, and have not finished."""

        def index() -> dict[str, list[Pod]]:
            by_claim = defaultdict(list)
            for pod in self.pods_in(namespace):
                for name in () if pod.is_finished else pod.claim_names:
                    by_claim[name].append(pod)
            return by_claim

        return self._claims.get(namespace, index).get(claim, [])

    def pods_matching(self, namespace: str | None, selector: Selector) -> list[Pod]:
        def index() -> LabelIndex[Pod]:
            return LabelIndex((pod, pod.metadata.labels or {}) for pod in self.pods_in(namespace))

        return self._labels.get(namespace, index).matching(selector)


Compare = Callable[[Inventory], Iterable[Comparison]]
"""A rule's function. It raises Unreadable if a list that it needs fails."""
