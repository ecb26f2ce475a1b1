"""Small helpers for messages."""

import textwrap
from collections.abc import Iterable
from urllib.parse import urlsplit

BUT_INCOMPLETE = ", but could not read everything"
"""The ending for a verdict that would be an all-clear if nothing had been unreadable."""


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(names: Iterable[str], most: int = 3) -> str:
    """Join names as 'a, b and c', or as 'a, b, c and 4 more'."""
    words = list(names)
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def excerpt(text: str, most: int = 300) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 3] + "..."


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", ":")) else ".")


def printable(text: str) -> str:
    """Escape control and direction characters, so that a terminal cannot act on them."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode()
        for character in text
    )


def public_url(url: str) -> str:
    """Return a URL without its login, query and fragment, which can carry secrets."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "an invalid URL"
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def ends_of(text: str, most: int = 300) -> str:
    """Shorten a text by cutting out its middle, since a Go error has its cause at the end."""
    line = " ".join(text.split())
    if len(line) <= most:
        return line
    start, end = line[: most // 4], line[-most * 3 // 4 :]
    # Cut between words, unless one word fills the part.
    return f"{start.rpartition(' ')[0] or start} ... {end.partition(' ')[2] or end}"


def cut_at_a_word(text: str, room: int) -> str:
    """Shorten a text to fit. A long name is cut in the middle of its word, and not dropped."""
    cut = "".join(
        textwrap.wrap(text, room, max_lines=1, placeholder=" ...", break_on_hyphens=False)
    )
    return cut if len(cut) > room / 2 else excerpt(text, room)
