"""One cached reading of a cluster. Code that decides sees this, and nothing else."""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar, TypeVarTuple, cast

from kstale.cluster.bodies import B, Bodies
from kstale.cluster.places import Place, read_places
from kstale.cluster.reader import Reader
from kstale.cluster.scan import Scan
from kstale.model.gaps import MISSING, Gap, Missing
from kstale.model.objects import Object, Partial
from kstale.model.resources import Resource, Resources
from kstale.model.support.commands import Commands
from kstale.model.support.parallel import as_finished

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_PODS_FIRST_FROM_MINOR = 33


class View:
    """An answer is a value, MISSING or a Gap. Every Gap that it hands out is also in `gaps`."""

    def __init__(
        self,
        reader: Reader,
        commands: Commands,
        progress: Callable[[str], None] = lambda _message: None,
    ) -> None:
        self._reader = reader
        self.commands = commands
        self.progress = progress
        self._bodies = Bodies(reader)
        self._scan = Scan(reader, self._bodies, progress)
        self.index = self._scan.index
        """Every object whose metadata has been read. Not being in it proves nothing."""
        self._confirmed: dict[tuple[Resource, Place], Object | Missing | Gap] = {}
        self._minor_version = functools.cache(reader.minor_version)
        self._scanned: dict[tuple[str | None, bool], list[Gap]] = {}
        self._gaps: dict[tuple[str, str | None], Gap] = {}
        self._shared: dict[Hashable, Any] = {}
        self.failed_questions = 0
        """It rises whenever a question meets a gap, new or known."""

    def fresh(self) -> "View":
        """A View of the same cluster that has read nothing yet."""
        return View(self._reader, self.commands, self.progress)

    def with_own_gaps(self) -> "View":
        """The same reading, for a question whose gaps must not count against another's."""
        branch = copy.copy(self)
        branch._scanned = {}
        branch._gaps = {}
        branch._shared = {}
        return branch

    def shared(self, build: Callable[["View", *Ts], T], *arguments: *Ts) -> T:
        """`build(view, *arguments)`, worked out once for this View."""
        key = (build, *arguments)
        if key not in self._shared:
            self._shared.setdefault(key, build(self, *arguments))
        return cast(T, self._shared[key])

    @property
    def gaps(self) -> list[Gap]:
        """One for each type and namespace, however many questions it failed."""
        return list(self._gaps.values())

    def note(self, gap: Gap) -> None:
        self.failed_questions += 1
        self._gaps.setdefault((gap.resource, gap.namespace), gap)

    @property
    def resources(self) -> Resources:
        return self._reader.resources()

    @property
    def is_frozen(self) -> bool:
        return self._reader.is_frozen

    @property
    def guesses_the_time(self) -> bool:
        return self._reader.guesses_the_time

    @property
    def may_be_filtered(self) -> bool:
        return self._reader.may_be_filtered

    def is_partial(self, resource: Resource, namespace: str | None = None) -> bool:
        """Whether a list of these, though it can be read, may lack some."""
        return self._reader.doubt(resource, namespace) is not None

    def is_newer_than_list(self, child: Object, resource: Resource) -> bool:
        return self._reader.is_newer_than_list(child, resource)

    def now(self) -> float:
        return self._reader.now()

    @property
    def deletes_pods_first(self) -> bool:
        """Whether a terminating namespace leaves its other content alone while a Pod remains."""
        minor = self._minor_version()
        return isinstance(minor, Gap) or minor >= _PODS_FIRST_FROM_MINOR

    def scan(self, namespace: str | None, *, cluster_scoped: bool = False) -> list[Gap]:
        """Put a namespace's content in the index, or with None everything. Returns what failed."""
        if (namespace, cluster_scoped) not in self._scanned:
            wide = cluster_scoped or namespace is None
            types = [r for r in self.resources.preferred if r.stored and (r.namespaced or wide)]
            undiscovered = [self._noted(gap) for gap in self.resources.gaps]
            self._scanned[namespace, cluster_scoped] = undiscovered + self.load(types, namespace)
        return self._scanned[namespace, cluster_scoped]

    def expect_bodies(self, resources: Iterable[Resource], shape: type[Partial]) -> None:
        """When a namespace's objects of these types are listed, their bodies come along."""
        self._bodies.expected.update(dict.fromkeys(resources, shape))

    def expect_scans(self, namespaces: int) -> None:
        """So many namespaces are about to be scanned, which may be best done all together."""
        self._scan.namespaces_to_come = namespaces

    def preload(self, resource: Resource, namespace: str | None = None) -> None:
        """List a type, so that later questions about it cost nothing. A failure is no gap yet."""
        self._scan.load([(resource, namespace)])

    def load(self, resources: Iterable[Resource], namespace: str | None) -> list[Gap]:
        """Put these types in the index, side by side. Returns what failed."""
        scopes = [(resource, namespace) for resource in resources]
        failures = self._scan.load(scopes)
        failed = {gap.resource for gap in failures}
        doubts = (self._reader.doubt(*scope) for scope in scopes if scope[0].name not in failed)
        return [self._noted(gap) for gap in (*failures, *filter(None, doubts))]

    def is_known_to_be_empty(self, resource: Resource) -> bool:
        """By what has been scanned so far."""
        return self._scan.covers(resource, None) and not self.index.has_any(resource, None)

    def has_listed_nothing(self, namespace: str | None) -> bool:
        """Of what it has been asked for so far."""
        types = (r for r in self.resources.preferred if r.namespaced or namespace is None)
        return not any(self._scan.covers(each, each.scope(namespace)) for each in types)

    def cannot_list(self, resource: Resource, namespace: str | None) -> bool:
        return bool(self._scan.load([(resource, namespace)]))

    def objects(self, resource: Resource, namespace: str | None = None) -> list[Object] | Gap:
        for gap in self._scan.load([(resource, namespace)]):
            return self._noted(gap)
        return self._with_doubt_noted(self.index.of_type(resource, namespace), resource, namespace)

    def object(
        self, resource: Resource, namespace: str | None, name: str
    ) -> Object | Missing | Gap:
        """An object that the scan lacks may be newer than the scan, so it is asked for."""
        namespace = namespace if resource.namespaced else None
        if (known := self.index.named(resource, namespace, name)) is not None:
            return known
        return self.confirm([(resource, (namespace, name))])[resource, (namespace, name)]

    def confirm(
        self, wanted: Iterable[tuple[Resource, Place]]
    ) -> dict[tuple[Resource, Place], Object | Missing | Gap]:
        """What is at these places, asked after the scan and whatever it found."""
        keys = list(wanted)
        unread: dict[Resource, set[Place]] = defaultdict(set)
        for resource, place in keys:
            if (resource, place) not in self._confirmed:
                unread[resource].add(place)
        for resource, found in as_finished(
            lambda resource: read_places(self._reader, resource, unread[resource]), unread
        ):
            self._confirmed.update(((resource, place), each) for place, each in found.items())
            self.index.add(each for each in found.values() if isinstance(each, Object))
        return {key: self._proven(self._confirmed[key], key[0], key[1][0]) for key in keys}

    def current(self, objects: Sequence[Object]) -> dict[str, Object | Missing | Gap]:
        """This View's reading of objects that may come from another, by UID."""
        known = self.index.objects
        unread = self.read_again(each for each in objects if each.uid not in known)
        return {each.uid: known.get(each.uid) or unread[each.uid] for each in objects}

    def read_again(self, objects: Iterable[Object]) -> dict[str, Object | Missing | Gap]:
        """By UID. An object is missing even where another has taken its name."""
        keys = {each.uid: (each.resource, (each.namespace, each.name)) for each in objects}
        answers = self.confirm(keys.values())
        now = {uid: answers[key] for uid, key in keys.items()}
        return {
            uid: MISSING if isinstance(found, Object) and found.uid != uid else found
            for uid, found in now.items()
        }

    def body(
        self, resource: Resource, shape: type[B], namespace: str | None, name: str
    ) -> B | Missing | Gap:
        return self._proven(self._bodies.one(resource, shape, namespace, name), resource, namespace)

    def bodies(
        self, resource: Resource, shape: type[B], namespace: str | None = None
    ) -> list[B] | Gap:
        found = self._bodies.listed(resource, shape, namespace)
        return self._with_doubt_noted(found, resource, namespace)

    def select(
        self, resource: Resource, shape: type[T], namespace: str | None, selector: str | None
    ) -> Sequence[T] | Gap:
        """The server applies the selector, so that it means what it does in kubectl."""
        found = self._reader.list(resource, shape, namespace, selector)
        return self._with_doubt_noted(found, resource, namespace)

    def _with_doubt_noted(self, listed: T, resource: Resource, namespace: str | None) -> T:
        """A list that could be read may still lack some objects."""
        self._noted(listed)
        self._noted(self._reader.doubt(resource, namespace))
        return listed

    def _proven(self, answer: T, resource: Resource, namespace: str | None) -> T | Gap:
        """Only a whole list shows that an object is missing."""
        doubt = self._reader.doubt(resource, namespace) if isinstance(answer, Missing) else None
        return self._noted(answer if doubt is None else doubt)

    def _noted(self, answer: T) -> T:
        if isinstance(answer, Gap):
            self.note(answer)
        return answer
