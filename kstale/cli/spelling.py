"""Rewriting the spellings that kubectl users type into those that the parser knows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from kstale.support.errors import UsageError

_TRUTH = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_DRY_RUN = {"client": True, "server": True, "none": False}
_CASCADE_VALUES = ("background", "foreground", "orphan", "true", "false")


@dataclass
class CommandLine:
    command: Any
    path: list[str] = field(default_factory=list)
    options: list[tuple[str, str | None]] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)

    def words(self) -> list[str]:
        """The command's name first, so that flags may be typed before it."""
        flags = [word for option in self.options for word in option if word is not None]
        if hasattr(self.command, "commands"):
            return [
                *self.path,
                *(self.arguments[:1] or ["--version"] * ("--version" in flags) or ["--help"]),
            ]
        return (
            [*self.path, *flags, "--", *self.arguments] if self.arguments else [*self.path, *flags]
        )


def valued_flags(command: Any) -> set[str]:
    own = {name for p in command.params if not getattr(p, "is_flag", True) for name in p.opts}
    return own.union(*map(valued_flags, getattr(command, "commands", {}).values()))


def read_command_line(root: Any, words: Sequence[str]) -> CommandLine:
    line, valued, rest = CommandLine(root), valued_flags(root), list(words)
    while rest:
        word = rest.pop(0)
        if word == "--":
            line.arguments += rest
            break
        if word.startswith("-") and word != "-":
            line.options += _read_option(word, rest, valued)
        elif not line.arguments and word in getattr(line.command, "commands", {}):
            line.command = line.command.commands[word]
            line.path.append(word)
        elif word == "help" and not (line.path or line.arguments):
            line.options.append(("--help", None))
        else:
            line.arguments.append(word)
    return line


def _read_option(word: str, rest: list[str], valued: set[str]) -> list[tuple[str, str | None]]:
    if match := re.fullmatch(r"--?v=?(\d+)", word):
        return [("-v", None)] if int(match[1]) else []
    if word in ("-v", "--v") and rest and rest[0].isdecimal():
        return [("-v", None)] if int(rest.pop(0)) else []
    name, equals, value = word.partition("=")
    if not word.startswith("--") and len(name) > 2:
        # -ojson, or switches run together as in -Av.
        if word[:2] in valued:
            return [(word[:2], word[2:])]
        return [(word[:2], None), *_read_option(f"-{word[2:]}", rest, valued)]
    if name == "--cascade" and not equals and not (rest and rest[0].lower() in _CASCADE_VALUES):
        return [(name, "background")]
    if name in valued:
        if not (equals or rest):
            raise UsageError(f"{name} needs a value")
        return [(name, value if equals else rest.pop(0))]
    if not equals:
        return [(name, None)]
    meanings = _TRUTH | _DRY_RUN if name == "--dry-run" else _TRUTH
    if value.lower() not in meanings:
        if name == "--dry-run":
            raise UsageError(f"--dry-run: {value!r} is not one of client, server, none")
        # An unknown flag's value may be a secret, so only the name goes on.
        return [(f"{name}=", None)]
    if meanings[value.lower()]:
        return [(name, None)]
    return [("--no-wait", None)] if name == "--wait" else []
