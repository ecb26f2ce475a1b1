"""The metadata scan. It grows as questions need more, and lists nothing twice."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable

from kstale.kube.cluster import Cluster
from kstale.kube.errors import Gap, RequestError
from kstale.kube.fetching import list_objects
from kstale.kube.objects import Object
from kstale.kube.resources import Resource
from kstale.support.parallel import WORKERS, as_finished

# More than one round of the workers, so that a single hanging API cannot end the scan.
_GIVE_UP_AFTER = WORKERS + 8
_OUTAGES = ("Timeout", "Unreachable", "TooManyRequests")

Scope = tuple[Resource, str | None]


class Index:
    """Objects by UID, by owner and by place. No I/O."""

    def __init__(self, objects: Iterable[Object] = ()) -> None:
        self.objects: dict[str, Object] = {}
        self._dependents: dict[str, list[Object]] = defaultdict(list)
        self._places: dict[str | None, dict[Resource, dict[str, Object]]] = {}
        self.add(objects)

    def add(self, objects: Iterable[Object]) -> None:
        for new in objects:
            # Some types are served under two groups; the first one listed stands.
            if new.uid and new.uid not in self.objects:
                self.objects[new.uid] = new
                place = self._places.setdefault(new.namespace, {})
                place.setdefault(new.resource, {})[new.name] = new
                for uid in {reference.uid for reference in new.owners}:
                    self._dependents[uid].append(new)

    def dependents(self, owner: Object) -> list[Object]:
        """Whatever names this UID as an owner, rightly or not."""
        return self._dependents.get(owner.uid, [])

    def named(self, resource: Resource, namespace: str | None, name: str) -> Object | None:
        return self._places.get(namespace, {}).get(resource, {}).get(name)

    def in_namespace(self, namespace: str | None) -> list[Object]:
        return [o for named in self._places.get(namespace, {}).values() for o in named.values()]

    def of_type(self, resource: Resource, namespace: str | None = None) -> list[Object]:
        places = [self._places.get(namespace, {})] if namespace else self._places.values()
        return [o for place in places for o in place.get(resource, {}).values()]


class Inventory(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        self.cluster = cluster
        self._outcomes: dict[Scope, Gap | None] = {}
        self._whole_scopes: set[tuple[str | None, bool]] = set()

    @property
    def types(self) -> list[Resource]:
        return [resource for resource in self.cluster.resources.preferred if _is_stored(resource)]

    @property
    def gaps(self) -> list[Gap]:
        failed = sorted(
            filter(None, self._outcomes.values()), key=lambda g: (g.resource, g.namespace or "")
        )
        return [*self.cluster.resources.gaps, *failed]

    def covers(self, resource: Resource, namespace: str | None) -> bool:
        return any(self._outcomes.get((resource, n), True) is None for n in (None, namespace))

    def failure(self, resource: Resource, namespace: str | None) -> Gap | None:
        if self.covers(resource, namespace):
            return None
        return self._outcomes.get((resource, namespace)) or self._outcomes.get((resource, None))

    def load_scope(self, namespace: str | None, *, cluster_scoped: bool = False) -> None:
        """One namespace's content, or with None everything."""
        if (namespace, cluster_scoped) not in self._whole_scopes:
            self._whole_scopes.add((namespace, cluster_scoped))
            wide = cluster_scoped or namespace is None
            self.load(
                (resource, namespace) for resource in self.types if resource.namespaced or wide
            )

    def load(self, scopes: Iterable[Scope]) -> None:
        asked = dict.fromkeys((r, namespace if r.namespaced else None) for r, namespace in scopes)
        wanted = _interleaved([scope for scope in asked if self._is_untried(*scope)])
        outages = 0

        def fetch(scope: Scope) -> list[Object] | RequestError:
            nonlocal outages
            if outages >= _GIVE_UP_AFTER:
                return RequestError("Skipped", "the server had stopped answering")
            try:
                objects = list_objects(self.cluster.client, *scope)
            except RequestError as error:
                outages = outages + 1 if error.reason in _OUTAGES else 0
                return error
            outages = 0
            return objects

        results: dict[Scope, list[Object] | RequestError] = {}
        for scope, result in as_finished(fetch, wanted):
            results[scope] = result
            self.cluster.feedback.progress(f"Scanning: {len(results)} of {len(wanted)} types")
        if any(isinstance(r, RequestError) and r.reason == "NotFound" for r in results.values()):
            with contextlib.suppress(RequestError):
                self.cluster.rediscover()
        for scope in filter(results.__contains__, asked):
            self._record(scope, results[scope])

    def _is_untried(self, resource: Resource, namespace: str | None) -> bool:
        if (resource, namespace) in self._outcomes or self.covers(resource, namespace):
            return False
        # Only a refusal may differ from one namespace to the next.
        wider = self._outcomes.get((resource, None))
        return wider is None or wider.reason == "Forbidden"

    def _record(self, scope: Scope, result: list[Object] | RequestError) -> None:
        (resource, namespace), served = scope, self.cluster.resources
        self._outcomes[scope] = None
        if not isinstance(result, RequestError):
            self.add(result)
        elif served.find(resource.group, resource.plural) or served.gap_for(resource.group):
            # Otherwise its definition was deleted during the scan, and took its objects along.
            self._outcomes[scope] = result.gap(resource.name, namespace)


def _is_stored(resource: Resource) -> bool:
    """False for views such as PodMetrics, and for the second name of Events."""
    view = not {"watch", "delete"} & resource.verbs
    return "list" in resource.verbs and not view and resource.name != "events.events.k8s.io"


def _interleaved(scopes: list[Scope]) -> list[Scope]:
    """Groups take turns, so that one that hangs cannot occupy every worker.

    The core group goes first: its lists are the longest, and their pages come one by one.
    """
    turns = Counter[str]()

    def turn(scope: Scope) -> int:
        turns[scope[0].group] += 1
        return turns[scope[0].group] if scope[0].group else 0

    return sorted(scopes, key=turn)
