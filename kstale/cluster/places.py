"""Reading named objects of one type, by whichever takes fewer requests: gets, or one list."""

from collections.abc import Collection, Mapping

from kstale.cluster.reader import Reader
from kstale.model.gaps import MISSING, NOT_IN_DUMP, Gap, Missing
from kstale.model.objects import Object
from kstale.model.resources import Resource
from kstale.model.support.parallel import as_finished

_MOST_SINGLE_READS = 10

Place = tuple[str | None, str]
"""A namespace and a name."""


def read_places(
    reader: Reader, resource: Resource, places: Collection[Place]
) -> Mapping[Place, Object | Missing | Gap]:
    if len(places) > _MOST_SINGLE_READS:
        namespaces = {namespace for namespace, _ in places}
        listed = reader.list(resource, Object, namespaces.pop() if len(namespaces) == 1 else None)
        if not isinstance(listed, Gap):
            found = {(each.namespace, each.name): each for each in listed}
            return {place: found.get(place, MISSING) for place in places}
        if listed.reason not in ("Forbidden", NOT_IN_DUMP):
            return dict.fromkeys(places, listed)
    return dict(as_finished(lambda place: reader.get(resource, Object, *place), places))
