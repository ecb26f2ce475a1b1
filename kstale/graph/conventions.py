"""Guessing what a custom object refers to, from common field names such as secretRef."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from kstale.cluster.view import View
from kstale.graph.declarations import Declaration
from kstale.graph.references import NameField, Reference
from kstale.model.documents import Document, loosely
from kstale.model.resources import ACCOUNTS, CONFIG_MAPS, SECRETS, Resource

_KEYS = {
    SECRETS: re.compile(r".*(secret(key)?s?(refs?|name)?|credentialsref)", re.IGNORECASE),
    CONFIG_MAPS: re.compile(r".*configmap(key)?(refs?|name)?", re.IGNORECASE),
    ACCOUNTS: re.compile(r"serviceaccount(ref|name)", re.IGNORECASE),
}
_NAME = re.compile("[a-z0-9][-a-z0-9.]{0,252}")
_BY_KIND = {resource.kind: resource for resource in _KEYS}


def by_convention(source: Resource) -> Declaration:
    """Declare the links that a custom type seems to make, going by its field names."""

    def find(view: View, document: Document) -> Iterator[Reference]:
        for key, holder in _fields_in(loosely(document.spec)):
            if target := _type_meant(view, source, key, holder):
                field = NameField("uses", target, "name")
                yield from field.references(holder, document.metadata.namespace)

    return Declaration(source, tuple(_KEYS), find, crosses_namespaces=True)


def _fields_in(spec: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each key at any depth of a spec, with the mapping under it.

    A string that could be an object's name is yielded as {"name": string}.
    """
    pending = [("", spec)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, list):
            pending += [(key, item) for item in value]
        elif isinstance(value, dict):
            yield key, value
            pending += value.items()
        elif isinstance(value, str) and _NAME.fullmatch(value):
            yield key, {"name": value}


def _type_meant(view: View, source: Resource, key: str, holder: dict[str, Any]) -> Resource | None:
    kind = str(holder.get("kind") or "")
    if not kind and (named := next((r for r in _KEYS if _KEYS[r].fullmatch(key)), None)):
        return named
    if kind in _BY_KIND or not key.endswith("Ref"):
        return _BY_KIND.get(kind)
    # Follow references to custom kinds too, such as providerConfigRef, which leads on to the
    # credentials. Products can share a kind's name, so pick the closest API group.
    wanted = (kind or key.removesuffix("Ref")).lower()
    custom = (r for r in view.resources.preferred if r.kind.lower() == wanted and not r.built_in)
    return max(custom, key=lambda each: _shared_labels(each.group, source.group), default=None)


def _shared_labels(group: str, other: str) -> int:
    pairs = zip(reversed(group.split(".")), reversed(other.split(".")), strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
