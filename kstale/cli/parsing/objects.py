"""TYPE/NAME arguments, as kubectl reads them."""

from collections.abc import Sequence

from kstale.model.support.errors import UsageError


def split_arguments(words: Sequence[str]) -> list[tuple[str, str]]:
    """Return pairs of a type and a name, from `TYPE/NAME...` or `TYPE NAME...`."""
    if not words:
        return []
    if not any("/" in word for word in words):
        if len(words) == 1:
            raise UsageError(f"{words[0]!r} needs a type and a name, such as deployment/web")
        pairs = [(words[0], name) for name in words[1:]]
    elif all(word.count("/") == 1 for word in words):
        pairs = [(kind, name) for kind, _, name in (word.partition("/") for word in words)]
    else:
        raise UsageError("write every object as TYPE/NAME, or one TYPE and then names")
    for kind, name in pairs:
        if not kind or "," in kind or name in ("", ".", "..") or "%" in name:
            raise UsageError(f"{f'{kind}/{name}'!r} does not name one object; write TYPE/NAME")
    return list(dict.fromkeys(pairs))


def type_or_names(
    words: Sequence[str], selector: str | None
) -> tuple[str | None, list[tuple[str, str]]]:
    """Read `[TYPE | TYPE/NAME...]`. Return the bare type, or else the pairs of type and name."""
    bare_type = words[0] if len(words) == 1 and "/" not in words[0] else None
    names = [] if bare_type else split_arguments(words)
    if names and selector is not None:
        raise UsageError("name objects or pass -l, not both")
    return bare_type, names


def single_argument(words: Sequence[str]) -> tuple[str, str] | None:
    pairs = split_arguments(words)
    if len(pairs) > 1:
        raise UsageError("this command takes one object")
    return pairs[0] if pairs else None
