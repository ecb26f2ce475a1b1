"""Keeping the commands that the user may not run out of the advice.

The right that a command takes is read from its own words, so no rule has to declare one. The server
is asked once for each verb, type and namespace, and again by name only if it refuses that.
"""

import itertools
import shlex
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.diagnose.causes.live import IsRefused
from kstale.model import resources
from kstale.model.answers import Answer
from kstale.model.findings import Finding, Remedy
from kstale.model.rights import Right
from kstale.model.support.errors import KstaleError

# For the subcommands of kubectl and kstale that name a type, the verb that they need on it.
_VERBS = {
    **dict.fromkeys(("get", "describe", "why", "finalizers"), "get"),
    **dict.fromkeys(("patch", "edit", "annotate", "label", "scale", "taint", "rollout"), "patch"),
    "create": "create",
    "delete": "delete",
}


class Permitted:
    def __init__(self, view: View, is_refused: IsRefused) -> None:
        self._view, self._is_refused = view, is_refused
        self._trees: dict[Finding, Finding] = {}

    def missing_for(self, command: str) -> Right | None:
        """Return the right that a suggested command takes, if the user lacks it."""
        right = right_for(self._view, command)
        if right and self._is_refused(right._replace(name="")) and self._is_refused(right):
            return right
        return None

    def remedy(self, remedy: Remedy) -> Remedy:
        """Return the same advice, with each command that would be refused moved aside."""
        missing = {
            command: right for command in remedy.commands if (right := self.missing_for(command))
        }
        if not missing:
            return remedy
        kept = tuple(command for command in remedy.commands if command not in missing)
        first = next(iter(missing.values()))
        return replace(remedy, commands=kept, for_others=tuple(missing), missing_right=str(first))

    def finding(self, cause: Finding) -> Finding:
        if cause not in self._trees:
            remedy, below = self.remedy(cause.remedy), tuple(map(self.finding, cause.causes))
            is_same = remedy is cause.remedy and below == cause.causes
            self._trees[cause] = cause if is_same else replace(cause, remedy=remedy, causes=below)
        return self._trees[cause]

    def apply_to(self, answers: Iterable[Answer]) -> None:
        for answer in answers:
            answer.causes = tuple(map(self.finding, answer.causes))
            answer.changes = tuple(
                replace(change, undo=self.remedy(change.undo)) for change in answer.changes
            )


def right_for(view: View, command: str) -> Right | None:
    """Return the main right that a suggested command takes, or None if it is not known."""
    words = shlex.split(command)
    namespace = words[words.index("-n") + 1] if "-n" in words[:-1] else None
    if words[0] == "helm":
        return Right("create" if words[1] == "rollback" else "list", resources.SECRETS, namespace)
    subcommand, *operands = _operands(view, words)
    if subcommand == "logs":
        return Right("get", resources.PODS, namespace, subresource="log")
    operands = operands[1:] if subcommand == "rollout" else operands
    if subcommand not in _VERBS or not operands:
        return None
    kind, _, name = operands[0].partition("/")
    try:
        resource = view.resources.resolve(kind.partition(",")[0])
    except KstaleError:
        return None
    name, verb = name or next(iter(operands[1:]), ""), _VERBS[subcommand]
    if "--patch" in words:
        verb = "patch"
    elif verb == "get" and not name:
        verb = "list"
    return Right(verb, resource, resource.scope(namespace), name if verb != "create" else "")


def _operands(view: View, words: Sequence[str]) -> list[str]:
    """Return a command's subcommand, and the words that follow it up to the first flag."""
    program = view.commands.program.split()
    if list(words[: len(program)]) == program:
        rest = words[len(program) :]
    else:
        rest = words[1 + len(view.commands.connection) :]
        rest = rest[2:] if rest[0] == "-n" else rest
    return list(itertools.takewhile(lambda word: not word.startswith("-"), rest))
