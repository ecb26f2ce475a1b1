"""Commands to suggest, quoted for a shell and aimed at the same cluster."""

import shlex
from dataclasses import dataclass

_IN_USE = ""


@dataclass(frozen=True)
class Commands:
    program: str = "kstale"
    connection: tuple[str, ...] = ()
    namespace: str = "default"
    dump: str | None = None
    """The dump that is being read. What only reads is aimed at it, and the rest at its cluster."""
    is_namespace_typed: bool = False

    def kubectl(self, *words: str, namespace: str | None = None) -> str:
        scope = ("-n", namespace) if namespace else ()
        return join("kubectl", *self.connection, *scope, *words)

    def kstale(self, *words: str, namespace: str | None = _IN_USE, live: bool | None = None) -> str:
        """`namespace` is None for a cluster-scoped object. By default it is the one in use."""
        if namespace == _IN_USE:
            # `controllers` needs one only for a user who may read no other, and who has said so.
            is_needed = words[0] != "controllers" or self.is_namespace_typed
            namespace = self.namespace if is_needed else None
        # kubectl accepts no flag before a plugin's name, so they go last.
        scope = ("-n", namespace) if namespace and "-A" not in words else ()
        if live is None:
            live = words[0] in ("lag", "delete", "restore") or "--patch" in words
        source = ("--from", self.dump) if self.dump and not live else self.connection
        return f"{self.program} {join(*words, *source, *scope)}"


def join(*words: str) -> str:
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    octets = word.encode(errors="replace")
    return "$'" + "".join(chr(o) if bytes([o]).isalnum() else f"\\x{o:02x}" for o in octets) + "'"
