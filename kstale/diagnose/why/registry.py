"""Which type has which rule, and what each rule declares about itself.

To teach kstale a type, put one file in `rules/` with a function under `@rule`. It is found without
being listed anywhere, and the rest of kstale reads its declaration:

- `why` and `wait` call the function for each object of the type. `why` lists its `parts` ahead.
- `doctor` lists the type, and asks about the objects that `suspect` picks.
- `snapshot` keeps the fields in `reads`, so that the rule gives the same answer on a snapshot.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from kstale.diagnose.why.case import Assessment, Case
from kstale.model.resources import Resource
from kstale.model.summaries import Summary

Judge = Callable[[Case], Assessment]
Suspect = Callable[[Resource, Summary], bool]


class Rule(Struct, frozen=True):
    judge: Judge
    reads: Mapping[Resource, tuple[str, ...]]
    parts: tuple[Resource, ...]
    suspect: Suspect | None
    reasons: tuple[str, ...]
    reads_the_status: bool


ANY_TYPE = Resource("", "", "every custom type", "", namespaced=True)
"""Stands for every type that has no rule of its own."""

_rules: dict[Resource, Rule] = {}


def rule(
    *types: Resource,
    reads: Mapping[Resource, str] | None = None,
    parts: Iterable[Resource] = (),
    suspect: Suspect | None = None,
    reasons: Iterable[str] = (),
    reads_the_status: bool = False,
) -> Callable[[Judge], Judge]:
    """Make the decorated function the rule for these types.

    `reads` has, for each type that the rule looks at, the fields that it needs. They are dotted
    paths with spaces between them, in which `[]` follows a list and `*` is any key. A path must end
    at a text, a number or a boolean, so name each field of a mapping. End a path with `?` to keep
    only whether it is set, as for a certificate. Metadata and the usual status fields, such as
    conditions, need no mention.

    `parts` are the types that such an object owns, and that the rule nearly always goes on to. They
    are listed side by side before it runs, and not one after the other.

    `suspect` lets `doctor` pass over the objects that are plainly well. It must pick every object
    that the rule would find in trouble. Without it, `doctor` asks about them all. It sees the
    whole status, but only the short fields of the spec. `jobs.py` has an example.

    `reasons` are the reasons that this file adds to the shared ones in `model/reasons.py`.

    A custom type is also judged by `any_type.by_status`, and both answers count. A rule that calls
    that itself passes `reads_the_status`, so that a fault which it returns is the whole answer.
    """

    def register(judge: Judge) -> Judge:
        fields = {resource: tuple(paths.split()) for resource, paths in (reads or {}).items()}
        for resource in types:
            if resource in _rules:
                raise ValueError(f"{resource.name} has two rules")
            _rules[resource] = Rule(
                judge, fields, tuple(parts), suspect, tuple(reasons), reads_the_status
            )
        return judge

    return register


def never(_resource: Resource, _summary: Summary) -> bool:
    """The `suspect` of a type that `doctor` has no need to screen, or screens in its own way."""
    return False


@functools.cache
def all_rules() -> Mapping[Resource, Rule]:
    """Import every file in `rules/`, and return what they have registered."""
    rules = importlib.import_module(f"{__package__}.rules")
    for module in pkgutil.iter_modules(rules.__path__):
        importlib.import_module(f"{rules.__name__}.{module.name}")
    return _rules


def rule_for(resource: Resource) -> Rule:
    return all_rules().get(resource) or all_rules()[ANY_TYPE]
