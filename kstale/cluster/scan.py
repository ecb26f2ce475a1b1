"""The metadata scan. It grows as questions need more, and lists nothing twice."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from kstale.cluster.bodies import Bodies
from kstale.cluster.outages import GAVE_UP, OutageCounter
from kstale.cluster.reader import Reader
from kstale.model.gaps import NOT_IN_DUMP, Gap
from kstale.model.index import Index
from kstale.model.objects import Object
from kstale.model.resources import Resource
from kstale.model.support.parallel import as_finished

# Giving up takes more than one round of the workers, so that one hanging API cannot end the scan.
_FAILURES_PAST_A_ROUND = 8
# A 503 is left out: one dead aggregated API answers it at once, for any number of types.
_OUTAGES = ("Timeout", "Unreachable", "TooManyRequests")
# After this many namespaces, one list of all of them keeps the requests from multiplying.
_MOST_NAMESPACES = 2

Scope = tuple[Resource, str | None]


class Scan:
    def __init__(self, reader: Reader, bodies: Bodies, progress: Callable[[str], None]) -> None:
        self._reader = reader
        self._bodies = bodies
        self._progress = progress
        self._outcomes: dict[Scope, Gap | None] = {}
        self._lists_made = Counter[Resource]()
        self.namespaces_to_come = 0
        self.index = Index()

    def load(self, scopes: Iterable[Scope]) -> list[Gap]:
        """Add these to the index. The gaps are of these scopes alone."""
        asked = dict.fromkeys((r, namespace if r.namespaced else None) for r, namespace in scopes)
        untried = [scope for scope in asked if self._is_untried(*scope)]
        are_many = self.namespaces_to_come > _MOST_NAMESPACES
        wide = (r for r, _ in untried if are_many or self._lists_made[r] >= _MOST_NAMESPACES)
        self._fetch((resource, None) for resource in wide)
        self._fetch(untried)
        gaps = filter(None, (self._failure(*scope) for scope in asked))
        return sorted(gaps, key=lambda gap: (gap.resource, gap.namespace or ""))

    def covers(self, resource: Resource, namespace: str | None) -> bool:
        scopes = ((resource, None), (resource, namespace))
        return any(scope in self._outcomes and not self._outcomes[scope] for scope in scopes)

    def _failure(self, resource: Resource, namespace: str | None) -> Gap | None:
        if self.covers(resource, namespace):
            return None
        return self._outcomes.get((resource, namespace)) or self._outcomes.get((resource, None))

    def _is_untried(self, resource: Resource, namespace: str | None) -> bool:
        if (resource, namespace) in self._outcomes or self.covers(resource, namespace):
            return False
        # Only a refusal, or what a dump holds, may differ from one namespace to the next.
        wider = self._outcomes.get((resource, None))
        return wider is None or wider.reason in ("Forbidden", NOT_IN_DUMP)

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
            found = self._bodies.list_objects(resource, namespace)
            outages.record(found.reason if isinstance(found, Gap) else None)
            return found

        results: dict[Scope, Sequence[Object] | Gap] = {}
        for scope, result in as_finished(fetch, _interleaved(wanted), workers):
            results[scope] = result
            self._progress(f"Scanning: {len(results)} of {len(wanted)} types")
        # In the order asked, so that the preferred name of a type that has two comes first.
        for scope in wanted:
            result = results[scope]
            self._lists_made[scope[0]] += 1
            self._outcomes[scope] = result if isinstance(result, Gap) else None
            if not isinstance(result, Gap):
                self.index.add(result)


def _interleaved(scopes: list[Scope]) -> list[Scope]:
    """Groups take turns, so that one that hangs cannot occupy every worker.

    The core group goes first: its lists are the longest, and their pages come one by one.
    """
    turns = Counter[str]()

    def turn(scope: Scope) -> int:
        turns[scope[0].group] += 1
        return turns[scope[0].group] if scope[0].group else 0

    return sorted(scopes, key=turn)
