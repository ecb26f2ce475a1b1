"""One reading of a cluster. Code that decides sees a View, and never a connection.

A View answers from its cache wherever it can, so it stands for one moment. To see a later one, take
a `fresh` View. There are two kinds of question:

- About metadata, such as who owns what: `scan`, `object`, `objects` or `maybe_objects`. These fill
  `index`.
- About other fields: `body` for one object, and `need`, `maybe` or `bodies` for a list.

A read that fails is a Gap. The View notes every Gap that it meets, and a report with gaps is never
healthy. For a read that only adds detail, and so must not count, use `with_own_gaps`.
"""

import copy
import functools
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any, TypeVar, TypeVarTuple, cast

from kstale.cluster.cache import B, Cache, Place
from kstale.cluster.reader import Reader
from kstale.model.gaps import MISSING, Gap, Missing, required
from kstale.model.objects import Object
from kstale.model.resources import Resource, Resources
from kstale.model.support.commands import Commands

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
        self._cache = Cache(reader, progress)
        self.index = self._cache.index
        """Every object whose metadata has been read. Not being in it proves nothing."""
        self._minor_version = functools.cache(reader.minor_version)
        self._scanned: dict[tuple[str | None, bool], list[Gap]] = {}
        self._gaps: dict[tuple[str, str | None], Gap] = {}
        self._shared: dict[Hashable, Any] = {}
        self.failed_questions = 0
        """It rises whenever a question meets a gap, new or known."""

    def fresh(self) -> "View":
        """Return a View of the same cluster that has read nothing yet."""
        return View(self._reader, self.commands, self.progress)

    def for_another_thread(self) -> "View":
        """Return a View that shares this one's lists of bodies, and nothing else.

        Threads may share those lists, but two of them must not fill one index.
        """
        other = self.fresh()
        other._cache.share_lists_of(self._cache)
        return other

    def with_own_gaps(self) -> "View":
        """Return a View with the same cache, whose gaps do not count against this one."""
        branch = copy.copy(self)
        branch._scanned = {}
        branch._gaps = {}
        branch._shared = {}
        return branch

    def shared(self, build: Callable[["View", *Ts], T], *arguments: *Ts) -> T:
        """Return `build(view, *arguments)`, which is called only once for this View."""
        key = (build, *arguments)
        if key not in self._shared:
            self._shared.setdefault(key, build(self, *arguments))
        return cast(T, self._shared[key])

    @property
    def gaps(self) -> list[Gap]:
        """What could not be read, once for each type and namespace."""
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

    @property
    def time_spread(self) -> float:
        return self._reader.time_spread

    def is_partial(self, resource: Resource, namespace: str | None = None) -> bool:
        """Tell whether a list of this type may lack some objects, as in a dump."""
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
        """Put a namespace's content in the index, or with None everything. Return what failed."""
        if (namespace, cluster_scoped) not in self._scanned:
            wide = cluster_scoped or namespace is None
            types = [
                resource
                for resource in self.resources.preferred
                if resource.stored and (resource.namespaced or wide)
            ]
            undiscovered = [self._noted(gap) for gap in self.resources.gaps]
            self._scanned[namespace, cluster_scoped] = undiscovered + self.load(types, namespace)
        return self._scanned[namespace, cluster_scoped]

    def expect_bodies(
        self, resources: Iterable[Resource], shape: type[B], *, everywhere: bool = False
    ) -> None:
        """Have a scan fetch these types in this shape, which saves a second list of each.

        It holds for the scans of single namespaces, or with `everywhere` for a scan of all.
        """
        keys = ((resource, everywhere) for resource in resources)
        self._cache.expected_shapes.update(dict.fromkeys(keys, shape))

    def expect_scans(self, namespaces: int) -> None:
        """Say how many namespaces are about to be scanned, so that one wide scan can serve them."""
        self._cache.namespaces_to_come = namespaces

    def preload(self, resource: Resource, namespace: str | None = None) -> None:
        """Put a type in the index. A failure is noted only when a later question needs the type."""
        self._cache.scan([(resource, namespace)])

    def load(self, resources: Iterable[Resource], namespace: str | None) -> list[Gap]:
        """Put these types in the index, side by side. Return what failed."""
        scopes = [(resource, namespace) for resource in resources]
        failures = self._cache.scan(scopes)
        failed = {gap.resource for gap in failures}
        doubts = (self._reader.doubt(*scope) for scope in scopes if scope[0].name not in failed)
        return [self._noted(gap) for gap in (*failures, *filter(None, doubts))]

    def is_known_to_be_empty(self, resource: Resource) -> bool:
        """Tell whether a scan of all namespaces has found no object of this type."""
        return self._cache.has_scanned(resource, None) and not self.index.has_any(resource, None)

    def has_listed_nothing(self, namespace: str | None) -> bool:
        """Tell whether no list of this namespace has succeeded so far."""
        types = (
            resource
            for resource in self.resources.preferred
            if resource.namespaced or namespace is None
        )
        return not any(
            self._cache.has_scanned(resource, resource.scope(namespace)) for resource in types
        )

    def cannot_list(self, resource: Resource, namespace: str | None) -> bool:
        return bool(self._cache.scan([(resource, namespace)]))

    def objects(self, resource: Resource, namespace: str | None = None) -> list[Object] | Gap:
        """Return the metadata of a type's objects in a namespace, or with None in all."""
        for gap in self._cache.scan([(resource, namespace)]):
            return self._noted(gap)
        return self._with_doubt_noted(self.index.of_type(resource, namespace), resource, namespace)

    def maybe_objects(self, resource: Resource, namespace: str | None = None) -> list[Object]:
        """Like `objects`, but return an empty list for a Gap, which is noted all the same."""
        found = self.objects(resource, namespace)
        return [] if isinstance(found, Gap) else found

    def object(
        self, resource: Resource, namespace: str | None, name: str
    ) -> Object | Missing | Gap:
        """Return an object's metadata. If the scan lacks it, ask the server: it may be newer.

        Like every answer of a View, this one is of the moment at which it was read.
        """
        namespace = namespace if resource.namespaced else None
        if (known := self.index.named(resource, namespace, name)) is not None:
            return known
        return self._proven(self._cache.look_for(resource, (namespace, name)), resource, namespace)

    def confirm(
        self, wanted: Iterable[tuple[Resource, Place]]
    ) -> dict[tuple[Resource, Place], Object | Missing | Gap]:
        """Ask the server what has these names now, whatever the scan has found."""
        answers = self._cache.confirm(list(wanted))
        return {key: self._proven(answer, key[0], key[1][0]) for key, answer in answers.items()}

    def current(self, objects: Sequence[Object]) -> dict[str, Object | Missing | Gap]:
        """Return this View's version of objects that may come from another View, by UID."""
        known = self.index.objects
        unread = self.read_again(obj for obj in objects if obj.uid not in known)
        return {obj.uid: known.get(obj.uid) or unread[obj.uid] for obj in objects}

    def read_again(self, objects: Iterable[Object]) -> dict[str, Object | Missing | Gap]:
        """Ask the server for these objects, by UID. One that has been replaced is missing."""
        keys = {obj.uid: (obj.resource, (obj.namespace, obj.name)) for obj in objects}
        answers = self.confirm(keys.values())
        now = {uid: answers[key] for uid, key in keys.items()}
        return {
            uid: MISSING if isinstance(found, Object) and found.uid != uid else found
            for uid, found in now.items()
        }

    def body(
        self, resource: Resource, shape: type[B], namespace: str | None, name: str
    ) -> B | Missing | Gap:
        """Return one object, decoded into this shape."""
        return self._proven(self._cache.one(resource, shape, namespace, name), resource, namespace)

    def bodies(
        self, resource: Resource, shape: type[B], namespace: str | None = None
    ) -> list[B] | Gap:
        """Return a type's objects in this shape, for a caller that handles a Gap itself."""
        found = self._cache.listed(resource, shape, namespace)
        return self._with_doubt_noted(found, resource, namespace)

    def version_of(self, resource: Resource, shape: type[B]) -> str:
        """Return the version of the cluster at which a whole type was listed, or "" if unknown."""
        return self._cache.version_of(resource, shape)

    def need(self, resource: Resource, shape: type[B], namespace: str | None = None) -> list[B]:
        """Return a list that the caller cannot do without. Raises Unreadable if there is none."""
        return required(self.bodies(resource, shape, namespace))

    def maybe(self, resource: Resource, shape: type[B], namespace: str | None = None) -> list[B]:
        """Return a list, or an empty one if it cannot be read. The gap is noted all the same."""
        found = self.bodies(resource, shape, namespace)
        return [] if isinstance(found, Gap) else found

    def prefetch(self, resource: Resource, shape: type[B], namespaces: Collection[str]) -> None:
        """List a type in these namespaces at once, for a caller that is about to ask for each."""
        self._cache.prefetch(resource, shape, namespaces)

    def prefetch_each(self, resource: Resource, shape: type[B], places: Collection[Place]) -> None:
        """Read these objects at once, for a caller that is about to ask for the `body` of each."""
        self._cache.prefetch_each(resource, shape, places)

    def select(
        self, resource: Resource, shape: type[T], namespace: str | None, selector: str | None
    ) -> Sequence[T] | Gap:
        """List with a label selector, uncached. The server applies it, just as for kubectl."""
        found = self._reader.list(resource, shape, namespace, selector)
        return self._with_doubt_noted(found, resource, namespace)

    def _with_doubt_noted(self, listed: T, resource: Resource, namespace: str | None) -> T:
        """Note a list that failed, or that may lack some objects, and return it."""
        self._noted(listed)
        self._noted(self._reader.doubt(resource, namespace))
        return listed

    def _proven(self, answer: T, resource: Resource, namespace: str | None) -> T | Gap:
        """Turn MISSING into a Gap if the list that it comes from may be partial."""
        doubt = self._reader.doubt(resource, namespace) if isinstance(answer, Missing) else None
        return self._noted(answer if doubt is None else doubt)

    def _noted(self, answer: T) -> T:
        if isinstance(answer, Gap):
            self.note(answer)
        return answer
