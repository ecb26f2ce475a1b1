"""Commands to suggest, quoted for a shell and aimed at the same cluster."""

import shlex

from msgspec import Struct

from kstale.model.support.structs import compared_without

_IN_USE = ""
_DESTRUCTIVE_VERBS = ("delete", "patch", "taint", "drain", "replace")
# Helm's names for kubectl's connection flags. It has no such flag for the others.
_HELM_FLAGS = {
    "--kubeconfig": "--kubeconfig",
    "--context": "--kube-context",
    "--server": "--kube-apiserver",
    "--as": "--kube-as-user",
    "--as-group": "--kube-as-group",
}


@compared_without("writes")
class Commands(Struct, frozen=True):
    program: str = "kstale"
    connection: tuple[str, ...] = ()
    namespace: str = "default"
    dump: str | None = None
    """The dump being read. kstale commands that only read use it, and the rest its cluster."""
    is_namespace_typed: bool = False
    writes: set[str] = set()
    """With a dump, the commands suggested so far that would change its cluster."""

    def kubectl(self, *words: str, namespace: str | None = None) -> str:
        scope = ("-n", namespace) if namespace else ()
        return self._noted(join("kubectl", *self.connection, *scope, *words), words)

    def kstale(self, *words: str, namespace: str | None = _IN_USE, live: bool | None = None) -> str:
        """Return a kstale command line.

        `namespace` defaults to the one in use. Pass None for a cluster-scoped object.
        """
        if namespace == _IN_USE:
            # `controllers` needs a namespace only for a user who may read no other, and who has
            # passed -n.
            is_needed = words[0] != "controllers" or self.is_namespace_typed
            namespace = self.namespace if is_needed else None
        # kubectl accepts no flag before a plugin's name, so they go last.
        scope = ("-n", namespace) if namespace and "-A" not in words else ()
        if live is None:
            live = words[0] in ("lag", "delete", "restore") or "--patch" in words
        source = ("--from", self.dump) if self.dump and not live else self.connection
        return self._noted(f"{self.program} {join(*words, *source, *scope)}", words)

    def helm(self, *words: str, namespace: str) -> str:
        pairs = zip(self.connection[::2], self.connection[1::2], strict=False)
        flags = (
            word
            for flag, value in pairs
            if flag in _HELM_FLAGS
            for word in (_HELM_FLAGS[flag], value)
        )
        return join("helm", *words, "-n", namespace, *flags)

    def _noted(self, command: str, words: tuple[str, ...]) -> str:
        if self.dump and (words[0] in _DESTRUCTIVE_VERBS or "--patch" in words):
            self.writes.add(command)
        return command


def join(*words: str) -> str:
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    octets = word.encode(errors="replace")
    return (
        "$'"
        + "".join(chr(octet) if bytes([octet]).isalnum() else f"\\x{octet:02x}" for octet in octets)
        + "'"
    )
