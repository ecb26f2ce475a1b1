"""Whether a new object may be meant for another controller than the one that serves its type.

Several programs can share a type. Each then takes the objects of its class, its shard, its Gateway
or its namespaces, and rightly ignores the rest.
"""

import json

from kstale.cluster.view import View
from kstale.controllers.progress.history import history_of
from kstale.model.documents import Document, loosely
from kstale.model.objects import Object
from kstale.model.statuses import has_word

_ROUTING_WORDS = ("class", "controller", "parent", "shard")
_OF_ITS_PODS = ("storage", "priority", "runtime", "uid")
_MOST_COMPARED = 50


def may_be_for_another(view: View, target: Object) -> bool:
    """Tell whether an unanswered object differs from the answered ones in where it is sent."""
    resource, history = target.resource, history_of(view, target.resource)
    if not history.answered:
        return False
    if history.has_answered_since(history.oldest_untouched):
        return True  # The operator has skipped another such object.
    answered = [identity for identity, _ in history.answered]
    places = {other.namespace for other in answered}
    if len(places) == 1 and target.namespace not in places:
        return True
    nearest = sorted(answered, key=lambda other: other.namespace != target.namespace)
    own = view.body(resource, Document, target.namespace, target.name)
    others = (
        view.body(resource, Document, other.namespace, other.name)
        for other in nearest[:_MOST_COMPARED]
    )
    routes = (_route_of(other) for other in others if isinstance(other, Document))
    return not isinstance(own, Document) or _route_of(own) not in routes


def _route_of(document: Document) -> str:
    """Return the fields, labels and annotations of an object that may choose its controller."""
    spec = loosely(document.spec)
    settings = (spec if isinstance(spec, dict) else {}) | document.labels
    for word in _ROUTING_WORDS:
        settings |= document.annotations(f"*{word}*")
    chosen = {
        key: value
        for key, value in settings.items()
        if has_word(key, *_ROUTING_WORDS) and not has_word(key, *_OF_ITS_PODS)
    }
    return json.dumps(chosen, sort_keys=True)
