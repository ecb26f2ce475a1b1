"""The custom types that an object has made, as a kro ResourceGraphDefinition makes one.

The operator often stops serving such a type once its maker has gone, so the maker must go last.
"""

from collections import defaultdict

from kstale.cluster.view import View
from kstale.model.objects import Labelled, Object
from kstale.model.resources import DEFINITIONS, Resource


def types_made_by(view: View, maker: Object) -> list[Resource]:
    """Return the types whose CRD this object owns, or has labelled with its UID."""
    # Only a cluster-scoped object can own a CRD.
    if maker.resource.built_in or maker.namespace:
        return []
    return view.shared(_types_by_uid).get(maker.uid, [])


def _types_by_uid(view: View) -> dict[str, list[Resource]]:
    optional, types = view.with_own_gaps(), defaultdict(list)
    owners = {crd.uid: crd.owners for crd in optional.maybe_objects(DEFINITIONS)}
    for metadata in (body.metadata for body in optional.maybe(DEFINITIONS, Labelled)):
        if defined := view.resources.defined_by(metadata.name):
            named = (owner.uid for owner in owners.get(metadata.uid, ()))
            for uid in {*(metadata.labels or {}).values(), *named}:
                types[uid].append(defined)
    return types
