"""Rewriting the spellings that kubectl users type into those that typer takes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from kstale.model.support.errors import UsageError
from kstale.model.support.wording import listing, public_url

_TRUTH = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_DRY_RUN = {"client": True, "server": True, "none": False}
_CASCADE_VALUES = ("background", "foreground", "orphan", "true", "false")
_SECRET_FLAGS = ("--token", "--metrics-header")
_URL_FLAGS = ("-s", "--server", "--metrics-url", "--prometheus")
_OPPOSITES = {"--wait": "--no-wait", "--no-wait": "--wait"}
Option = tuple[str, str | bool]
"""A flag with its value, or a switch that is on or off."""


_LABELS = "kstale does not print labels. Select by them with -l"
_WATCH = "The commands lag and finalizers take --watch"
_TEMPLATE = "Use -o jsonpath=TEMPLATE"
_KUSTOMIZE = "Render it first:\n  kubectl kustomize DIR | kstale delete -f -"
_GRACE = (
    "kstale never cuts a grace period short, as that can leave two copies of a Pod running. "
    "To see what holds one:\n  kstale finalizers pod/NAME"
)
_KUBECONFIG = "Set it in the kubeconfig, where kstale reads it"
_LOGS = "kstale prints no log of its own. -v shows each request"
_ANYWHERE = {
    "--field-selector": "Select by label with -l, or filter the report with -o jsonpath=",
    "--sort-by": "Print -o custom-columns= with --no-headers, and pipe that to sort",
    "--show-labels": _LABELS,
    "--label-columns": _LABELS,
    "-L": _LABELS,
    "--show-kind": "kstale always prints the type",
    "--show-managed-fields": "kstale prints reports. For an object, use kubectl get",
    "--subresource": "For what a status says:\n  kstale why TYPE/NAME",
    "--raw": "Use kubectl for a raw request",
    "--server-print": "kstale always makes its own tables",
    "--chunk-size": "kstale always reads lists in pages, and sizes them itself",
    "--cache-dir": "kstale keeps no cache",
    "--watch-only": _WATCH,
    "--output-watch-events": _WATCH,
    "--template": _TEMPLATE,
    "--allow-missing-template-keys": "A missing field is always allowed, and prints nothing",
    "--kustomize": _KUSTOMIZE,
    "-k": _KUSTOMIZE,
    "--grace-period": _GRACE,
    "--now": _GRACE,
    "--interactive": "kstale always asks before a write, unless you pass --yes",
    "-i": "kstale always asks before a write, unless you pass --yes",
    "--kuberc": "Set KUBERC=FILE in the environment",
    "--username": _KUBECONFIG,
    "--password": _KUBECONFIG,
    "--as-user-extra": _KUBECONFIG,
    "--disable-compression": _KUBECONFIG,
    "--match-server-version": "kstale works with any server version",
    "--warnings-as-errors": "To refuse at any risk or gap, use delete --strict",
    "--log-flush-frequency": _LOGS,
    "--vmodule": _LOGS,
    "--profile": "kstale has no profiler. -v shows each request",
    "--profile-output": "kstale has no profiler. -v shows each request",
}
_ONE_NAMESPACE = "It works in one namespace at a time. Pass -n"
_BY_COMMAND = {
    "delete": {
        "--force": "To skip the question, pass --yes. For what will not go:\n  kstale finalizers",
        "-A": _ONE_NAMESPACE,
        "--all-namespaces": _ONE_NAMESPACE,
    },
    "version": {"--client": "It prints only its own version, and asks no server"},
    **{
        command: dict.fromkeys(("-A", "--all-namespaces"), "It always looks at the whole cluster")
        for command in ("lag", "routes", "controllers")
    },
}


# A dataclass, so that --help need not import msgspec.
@dataclass
class CommandLine:
    command: Any
    path: list[str] = field(default_factory=list)
    options: list[tuple[str, str | None]] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)

    @property
    def is_complete(self) -> bool:
        """Whether it names a command, and not just a group of them."""
        return not hasattr(self.command, "commands")

    def words(self) -> list[str]:
        """Return the words with the command's name first, since flags may be typed before it."""
        flags = [word for option in self.options for word in option if word is not None]
        if self.is_complete:
            return [*self.path, *flags, *(["--", *self.arguments] if self.arguments else [])]
        if self.arguments:
            return [*self.path, self.arguments[0]]  # An unknown command, for the parser to name.
        if "--version" in flags:
            return [*self.path, "--version"]
        return [*self.path, "--help"]

    def public_words(self) -> list[str]:
        """Return the words with any credentials replaced."""
        words = [*self.path, *self.arguments]
        for name, value in self.options:
            if value is None:
                words.append(name)
            elif name in _SECRET_FLAGS:
                words += [name, "REDACTED"]
            else:
                words += [name, _without_login(value) if name in _URL_FLAGS else value]
        return words


def _without_login(address: str) -> str:
    return public_url(address if "://" in address else f"//{address}").removeprefix("//")


def _options_of(command: Any) -> Iterator[Any]:
    yield from (param for param in command.params if param.param_type_name == "option")
    for child in getattr(command, "commands", {}).values():
        yield from _options_of(child)


def _spellings(option: Any) -> list[str]:
    return [*option.opts, *option.secondary_opts]


def _commands_with(flag: str, command: Any, path: Sequence[str] = ()) -> Iterator[str]:
    if any(flag in _spellings(param) for param in command.params):
        yield " ".join(path)
    for name, child in getattr(command, "commands", {}).items():
        yield from _commands_with(flag, child, [*path, name])


def foreign_flags(line: CommandLine) -> list[str]:
    """Return the flags on a command line that its command does not have."""
    own = {name for param in line.command.params for name in _spellings(param)}
    typed = (name.removesuffix("=") for name, _ in line.options)
    return [name for name in typed if name not in {*own, "-h", "--help"}]


def reject_with_hint(root: Any, line: CommandLine) -> None:
    """Raise UsageError with a hint, for a flag of kubectl's or of another command.

    A mere typo is left to the parser, which suggests the nearest flag.
    """
    command = " ".join(line.path)
    for flag in foreign_flags(line):
        hint = hint_for(flag, command)
        if (
            line.is_complete
            and not hint
            and (others := [*filter(None, _commands_with(flag, root))])
        ):
            hint = f"It is a flag of {listing(others, 6)}."
        if hint:
            raise UsageError(f"{f'kstale {command}'.strip()} does not take {flag}. {hint}")


def reject_stray_arguments(line: CommandLine) -> None:
    takes_any = any(param.param_type_name == "argument" for param in line.command.params)
    # After a mistyped flag, the word may be that flag's value, and a secret.
    if line.is_complete and line.arguments and not (takes_any or foreign_flags(line)):
        raise UsageError(f"kstale {' '.join(line.path)} takes no type or name, only flags")


def valued_flags(root: Any) -> set[str]:
    return {name for option in _options_of(root) if not option.is_flag for name in option.opts}


def read_command_line(root: Any, words: Sequence[str]) -> CommandLine:
    line, valued, rest = CommandLine(root), valued_flags(root), list(words)
    known = {name for option in _options_of(root) for name in _spellings(option)}
    while rest:
        word = rest.pop(0)
        if word == "--":
            line.arguments += rest
            break
        if word.startswith("-") and word != "-":
            for name, value in _read_option(word, rest, valued, known):
                _set(line, root, name, value)
        elif not line.arguments and word in getattr(line.command, "commands", {}):
            line.command = line.command.commands[word]
            line.path.append(word)
        elif word == "help" and not (line.path or line.arguments):
            line.options.append(("--help", None))
        else:
            line.arguments.append(word)
    return line


def _set(line: CommandLine, root: Any, name: str, value: str | bool) -> None:
    """Add a flag. For a switch the last value wins, under whichever of its names it came."""
    if isinstance(value, str):
        line.options.append((name, value))
        return
    spellings = {name}
    for option in _options_of(root):
        if name in _spellings(option):
            spellings.update(_spellings(option))
    line.options = [option for option in line.options if option[0] not in spellings]
    if value:
        line.options.append((name, None))
    elif name in _OPPOSITES:
        line.options.append((_OPPOSITES[name], None))


def _read_option(word: str, rest: list[str], valued: set[str], known: set[str]) -> list[Option]:
    if match := re.fullmatch(r"--?v=?(\d+)", word):
        return [("-v", int(match[1]) > 0)]
    if word in ("-v", "--v") and rest and rest[0].isdecimal():
        return [("-v", int(rest.pop(0)) > 0)]
    name, equals, value = word.partition("=")
    if not word.startswith("--") and len(name) > 2:
        # -ojson, or switches run together as in -Av.
        if word[:2] in valued:
            return [(word[:2], word[2:])]
        return [(word[:2], True), *_read_option(f"-{word[2:]}", rest, valued, known)]
    if name == "--cascade" and not equals and not (rest and rest[0].lower() in _CASCADE_VALUES):
        return [(name, "background")]
    if name in valued:
        if not (equals or rest):
            raise UsageError(f"{name} needs a value")
        return [(name, value if equals else rest.pop(0))]
    if not equals:
        return [(name, True)]
    meanings = _TRUTH | _DRY_RUN if name == "--dry-run" else _TRUTH
    # An unknown flag such as --grace-period=0 must not pass for a switch that is turned off.
    if value.lower() not in meanings or (value == "0" and name not in known):
        if name == "--dry-run":
            raise UsageError(f"--dry-run: {value!r} is not one of client, server, none")
        # An unknown flag's value may be a secret, so only the name goes on.
        return [(f"{name}=", True)]
    return [(name, meanings[value.lower()])]


# What to do instead, for the flags of kubectl that kstale lacks.


def hint_for(flag: str, command: str) -> str | None:
    hint = _BY_COMMAND.get(command, {}).get(flag) or _ANYWHERE.get(flag)
    # No full stop after a command to copy.
    return hint if hint is None or "\n" in hint else f"{hint}."
