"""What kstale's records need beyond `msgspec.Struct`.

Records are Structs because a dataclass takes forty times as long to define, on every start. A
Struct copies an empty `[]`, `{}` or `set()` that is given as a default.
"""

import functools
import operator
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_args

from msgspec import Struct

T = TypeVar("T")
S = TypeVar("S", bound=type[Struct])

_LEFT_OUT = "left out of the JSON"
Internal = Annotated[T, _LEFT_OUT]
"""Marks a field of a report that is left out of its JSON. Every other field is published."""


@functools.cache
def public_fields(kind: type[Struct]) -> tuple[str, ...]:
    """Return the names of the fields that are not `Internal`."""
    types: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        types |= getattr(base, "__annotations__", {})
    return tuple(name for name in kind.__struct_fields__ if _LEFT_OUT not in get_args(types[name]))


def compared_without(names: str) -> Callable[[S], S]:
    """Leave these fields out when two records are compared or hashed."""

    def decorate(kind: S) -> S:
        key = operator.attrgetter(
            *(one for one in kind.__struct_fields__ if one not in names.split())
        )

        def equals(one: Struct, other: object) -> bool:
            return type(one) is type(other) and key(one) == key(other)

        changed: Any = kind
        changed.__eq__ = equals
        changed.__ne__ = lambda one, other: not equals(one, other)
        changed.__hash__ = lambda one: hash(key(one))
        return kind

    return decorate


def holds_secrets(kind: S) -> S:
    """Keep a record's values out of its repr, and so out of tracebacks and logs."""
    changed: Any = kind
    changed.__repr__ = object.__repr__
    return kind
