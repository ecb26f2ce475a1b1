"""What a View has read, and the one policy for how much to ask for.

A small question should make small requests, and a large one should not make thousands. So the cache
gets single objects and lists single namespaces at first. After a few of those for one type, it
makes one wider list, which then answers every later question about that type.

Each list is kept in the *shape* that it was asked for, which is a class with just the fields that
the caller needs. Lists of metadata alone, which `scan` makes, go into the index. A failure is
remembered like any other answer. Threads may share a cache, and then share each list too.
"""

import functools
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

from kstale.cluster.reader import Listed, Reader, WithObject
from kstale.model.gaps import MISSING, NOT_IN_DUMP, Gap, Missing
from kstale.model.objects import Identity, Index, Object, Stamped
from kstale.model.resources import Resource
from kstale.model.support.parallel import Once, as_finished, in_parallel

FEW_IN_A_ROW = 3
"""After this many gets or narrow lists of a type, made one by one, a wider list is cheaper."""
# Requests that are known ahead go side by side, in one round trip, so more of them are worth it.
_FEW_GETS_AT_ONCE, _FEW_LISTS_AT_ONCE = 10, 24
# After one of these, a list of one namespace may work though the list of all has failed.
_DIFFERS_BY_NAMESPACE = ("Forbidden", NOT_IN_DUMP)
# After one of these, the metadata alone may still be readable.
_FAILURES_OF_A_BODY = ("Malformed", "TooDeep", "TooLarge")
# A scan gives up after a run of these. A 503 is left out, since one dead aggregated API answers it
# at once for any number of types.
_OUTAGES = ("Timeout", "Unreachable", "TooManyRequests")
# A scan gives up after this many more failures in a row than it has workers, so that one hanging
# API cannot end it.
_FAILURES_PAST_A_ROUND = 8
Place = tuple[str | None, str]
"""A namespace and a name."""
Scope = tuple[Resource, str | None]
"""A type and a namespace. None is all namespaces."""


_NO_ANSWER = {
    "Timeout",
    "Unreachable",
    "ConnectionLost",
    "TooManyRequests",
    "BadGateway",
    "ServiceUnavailable",
    "GatewayTimeout",
}
GAVE_UP = "the server had stopped answering"


class Body(Protocol):
    @property
    def metadata(self) -> Identity: ...


B = TypeVar("B", bound=Body)


class _Listing(Generic[B]):
    """The result of one list, with lookups that are built when they are first needed."""

    def __init__(
        self, items: Sequence[B], version: str = "", objects: Sequence[Object] | None = None
    ) -> None:
        self.items = items
        self.version = version
        """The version of the cluster at which it was made, if that is known."""
        self.objects = objects
        """The same items as Objects, if a scan is expected to need those."""

    @functools.cached_property
    def by_place(self) -> dict[Place, B]:
        return {(body.metadata.namespace, body.metadata.name): body for body in self.items}

    @functools.cached_property
    def by_namespace(self) -> dict[str | None, list[B]]:
        groups = defaultdict(list)
        for body in self.items:
            groups[body.metadata.namespace].append(body)
        return groups


class Cache:
    def __init__(self, reader: Reader, progress: Callable[[str], None]) -> None:
        self._reader = reader
        self._progress = progress
        self.index = Index()
        self.expected_shapes: dict[tuple[Resource, bool], type[Any]] = {}
        """The bodies that will be asked for, by type and by whether that is in all namespaces."""
        self.namespaces_to_come = 0
        self._lists: dict[tuple[Resource, type], Once[str | None, _Listing[Any] | Gap]] = {}
        self._singles: dict[tuple[Resource, type], dict[Place, Any]] = {}
        self._scanned: dict[Scope, Gap | None] = {}
        self._scans_made = Counter[Resource]()
        self._looked_for = Counter[Resource]()
        self._confirmed: dict[tuple[Resource, Place], Object | Missing | Gap] = {}

    # Bodies

    def share_lists_of(self, other: "Cache") -> None:
        self._lists, self.expected_shapes = other._lists, other.expected_shapes

    def one(
        self, resource: Resource, shape: type[B], namespace: str | None, name: str
    ) -> B | Missing | Gap:
        """Return one object, from a list if there is one or if it has become worth making."""
        singles: dict[Place, B | Missing | Gap] = self._singles.setdefault((resource, shape), {})
        place, lists = (namespace, name), self._lists_of(resource, shape)
        if place not in singles:
            # Where a list has failed, each object may still be readable by itself.
            is_listed = any(
                scope in lists and not isinstance(self._list(resource, shape, scope), Gap)
                for scope in (namespace, None)
            )
            if is_listed or len(singles) >= FEW_IN_A_ROW:
                found = self._list_with(resource, shape, namespace)
                return found if isinstance(found, Gap) else found.by_place.get(place, MISSING)
            singles[place] = self._reader.get(resource, shape, namespace, name)
        return singles[place]

    def listed(self, resource: Resource, shape: type[B], namespace: str | None) -> list[B] | Gap:
        """Return the objects of a type in a namespace, or with None in all."""
        namespace = resource.scope(namespace)
        found = self._list_with(resource, shape, namespace)
        if isinstance(found, Gap):
            return found
        return list(found.by_namespace.get(namespace, ()) if namespace else found.items)

    def version_of(self, resource: Resource, shape: type[B]) -> str:
        """Return the version of the list of all namespaces, or "" if there is none."""
        found = self._list(resource, shape, None)
        return "" if isinstance(found, Gap) else found.version

    def prefetch(self, resource: Resource, shape: type[B], namespaces: Collection[str]) -> None:
        """List these namespaces side by side, or all namespaces if that is cheaper."""
        are_few = resource.namespaced and len(namespaces) <= _FEW_LISTS_AT_ONCE
        places: Collection[str | None] = namespaces if are_few else [None]
        in_parallel(lambda namespace: self._list(resource, shape, namespace), places)

    def prefetch_each(self, resource: Resource, shape: type[B], places: Collection[Place]) -> None:
        """Get these objects of one namespace side by side, or list them if that is cheaper."""
        singles, lists = (
            self._singles.setdefault((resource, shape), {}),
            self._lists_of(resource, shape),
        )
        unread = [place for place in places if place not in singles and place[0] not in lists]
        if len(unread) > _FEW_GETS_AT_ONCE:
            self._list_with(resource, shape, unread[0][0])
        elif None not in lists:
            singles.update(
                as_finished(lambda place: self._reader.get(resource, shape, *place), unread)
            )

    def _list_with(
        self, resource: Resource, shape: type[B], namespace: str | None
    ) -> _Listing[B] | Gap:
        """Return a list that covers this namespace, and that may cover all the others too."""
        lists = self._lists_of(resource, shape)
        if namespace not in lists and (None in lists or len(lists) >= FEW_IN_A_ROW):
            everywhere = self._list(resource, shape, None)
            if not isinstance(everywhere, Gap):
                return everywhere
        return self._list(resource, shape, namespace)

    def _list(self, resource: Resource, shape: type[B], namespace: str | None) -> _Listing[B] | Gap:
        lists = self._lists_of(resource, shape)
        return lists.get(namespace, lambda: self._read_list(resource, shape, namespace))

    def _read_list(
        self, resource: Resource, shape: type[B], namespace: str | None
    ) -> _Listing[B] | Gap:
        is_for_a_scan = self.expected_shapes.get((resource, namespace is None)) is shape
        asked: Any = WithObject[shape] if is_for_a_scan else shape  # type: ignore[valid-type]
        found: Sequence[Any] | Gap = self._reader.list(resource, asked, namespace)
        if isinstance(found, Gap):
            return found
        version = found.version if isinstance(found, Listed) else ""
        if is_for_a_scan:
            return _Listing([body for body, _ in found], version, [obj for _, obj in found])
        return _Listing(found, version)

    def _lists_of(self, resource: Resource, shape: type) -> Once[str | None, _Listing[Any] | Gap]:
        known = self._lists.get((resource, shape))
        return self._lists.setdefault((resource, shape), Once()) if known is None else known

    # Metadata

    def scan(self, scopes: Iterable[Scope]) -> list[Gap]:
        """Put these scopes in the index, side by side. Return the failures among them."""
        asked = dict.fromkeys((resource, resource.scope(place)) for resource, place in scopes)
        untried = [scope for scope in asked if self._is_untried(*scope)]
        if untried:
            to_come = max(1, self.namespaces_to_come)
            wide = (kind for kind, _ in untried if self._scans_made[kind] + to_come > FEW_IN_A_ROW)
            self._fetch((resource, None) for resource in wide)
            self._fetch(untried)
        gaps = filter(None, (self._failure(*scope) for scope in asked))
        return sorted(gaps, key=lambda gap: (gap.resource, gap.namespace or ""))

    def has_scanned(self, resource: Resource, namespace: str | None) -> bool:
        """Tell whether the index has all the objects of this scope."""
        scopes = ((resource, None), (resource, namespace))
        return any(scope in self._scanned and not self._scanned[scope] for scope in scopes)

    def confirm(
        self, wanted: Collection[tuple[Resource, Place]]
    ) -> dict[tuple[Resource, Place], Object | Missing | Gap]:
        """Ask the server once for each of these objects, whatever the scan has found."""
        unread: dict[Resource, set[Place]] = defaultdict(set)
        for resource, place in wanted:
            if (resource, place) not in self._confirmed:
                unread[resource].add(place)
        for resource, found in as_finished(
            lambda resource: self._read_places(resource, unread[resource]), unread
        ):
            self._confirmed.update(((resource, place), answer) for place, answer in found.items())
            self.index.add(answer for answer in found.values() if isinstance(answer, Object))
        return {key: self._confirmed[key] for key in wanted}

    def look_for(self, resource: Resource, place: Place) -> Object | Missing | Gap:
        """Like `confirm` for one object. After many, one list made after the scan serves."""
        if (resource, place) not in self._confirmed:
            self._looked_for[resource] += 1
            if self._looked_for[resource] > _FEW_GETS_AT_ONCE:
                listed = self._list_with(self._as_served(resource), Stamped, place[0])
                if not isinstance(listed, Gap) and place not in listed.by_place:
                    return MISSING
        return self.confirm([(resource, place)])[resource, place]

    def _read_places(
        self, resource: Resource, places: Collection[Place]
    ) -> Mapping[Place, Object | Missing | Gap]:
        resource = self._as_served(resource)
        if len(places) > _FEW_GETS_AT_ONCE:
            namespaces = {namespace for namespace, _ in places}
            scope = namespaces.pop() if len(namespaces) == 1 else None
            listed = self._reader.list(resource, Object, scope)
            if not isinstance(listed, Gap):
                by_place = {(found.namespace, found.name): found for found in listed}
                return {place: by_place.get(place, MISSING) for place in places}
            if listed.reason not in _DIFFERS_BY_NAMESPACE:
                return dict.fromkeys(places, listed)
        return dict(as_finished(lambda place: self._reader.get(resource, Object, *place), places))

    def _as_served(self, resource: Resource) -> Resource:
        """Return discovery's description of a custom type, which knows more than a constant can."""
        if resource.built_in:
            return resource
        return self._reader.resources().of_kind(resource.api_version, resource.kind) or resource

    def _failure(self, resource: Resource, namespace: str | None) -> Gap | None:
        if self.has_scanned(resource, namespace):
            return None
        return self._scanned.get((resource, namespace)) or self._scanned.get((resource, None))

    def _is_untried(self, resource: Resource, namespace: str | None) -> bool:
        if (resource, namespace) in self._scanned or self.has_scanned(resource, namespace):
            return False
        wider = self._scanned.get((resource, None))
        return wider is None or wider.reason in _DIFFERS_BY_NAMESPACE

    def _fetch(self, scopes: Iterable[Scope]) -> None:
        wanted = [scope for scope in dict.fromkeys(scopes) if self._is_untried(*scope)]
        outages = OutageCounter(self._reader.reads_at_once + _FAILURES_PAST_A_ROUND, _OUTAGES)

        def workers() -> int:
            number = self._reader.reads_at_once
            outages.limit = number + _FAILURES_PAST_A_ROUND
            return number

        def fetch(scope: Scope) -> Sequence[Object] | Gap:
            resource, namespace = scope
            if outages.is_down:
                return Gap(resource.name, namespace, "Skipped", GAVE_UP)
            found = self._list_metadata(resource, namespace)
            outages.record(found.reason if isinstance(found, Gap) else None)
            return found

        results: dict[Scope, Sequence[Object] | Gap] = {}
        for scope, result in as_finished(fetch, _interleaved(wanted), workers):
            results[scope] = result
            self._progress(f"Scanning: {len(results)} of {len(wanted)} types")
        # If two API groups serve the same objects, the one that was asked for first is indexed.
        for scope in wanted:
            result = results[scope]
            self._scans_made[scope[0]] += 1
            self._scanned[scope] = result if isinstance(result, Gap) else None
            if not isinstance(result, Gap):
                self.index.add(result)

    def _list_metadata(self, resource: Resource, namespace: str | None) -> Sequence[Object] | Gap:
        """List a scope's metadata. If its bodies are expected too, one request gives both."""
        resource = self._as_served(resource)
        if shape := self.expected_shapes.get((resource, namespace is None)):
            found = self._list(resource, shape, namespace)
            if not isinstance(found, Gap) and found.objects is not None:
                return found.objects
            if isinstance(found, Gap) and not _metadata_may_be_readable(found):
                return found
        return self._reader.list(resource, Object, namespace)


def _metadata_may_be_readable(failure: Gap) -> bool:
    """Tell whether a list's metadata may be readable, though its bodies were not."""
    # A list of all namespaces can be too much for the server in many ways.
    is_wide = failure.namespace is None and failure.reason not in _DIFFERS_BY_NAMESPACE
    return is_wide or failure.reason in _FAILURES_OF_A_BODY


def _interleaved(scopes: list[Scope]) -> list[Scope]:
    """Let the API groups take turns, so that one that hangs cannot occupy every worker.

    The core group goes first, since its lists are the longest and their pages come one by one.
    """
    turns = Counter[str]()

    def turn(scope: Scope) -> int:
        turns[scope[0].group] += 1
        return turns[scope[0].group] if scope[0].group else 0

    return sorted(scopes, key=turn)


# Telling a dead server from one that fails a few requests.


class OutageCounter:
    """Counts the requests in a row that got no answer. Threads share one."""

    def __init__(
        self,
        limit: int,
        reasons: Collection[str] = frozenset(_NO_ANSWER),
        second_opinion: Callable[[], str | None] | None = None,
    ) -> None:
        """Count the server as down after `limit` failures in a row.

        `second_opinion`, if given, makes one more request before that, and returns why it failed.
        """
        self.limit = limit
        self._reasons = reasons
        self._second_opinion = second_opinion
        self._in_a_row = 0
        self._confirmed = False
        self._lock = threading.Lock()

    def record(self, failure_reason: str | None) -> None:
        self._in_a_row = self._in_a_row + 1 if failure_reason in self._reasons else 0

    @property
    def is_down(self) -> bool:
        with self._lock:
            if self._in_a_row < self.limit:
                self._confirmed = False
            elif self._second_opinion is None:
                self._confirmed = True
            elif not self._confirmed:
                self._confirmed = self._second_opinion() in self._reasons
                if not self._confirmed:
                    self._in_a_row = 0
            return self._confirmed
