"""Commands to suggest, quoted for a shell and aimed at the same cluster."""

import shlex
from dataclasses import dataclass


@dataclass(frozen=True)
class Commands:
    program: str = "kstale"
    connection: tuple[str, ...] = ()
    namespace: str = "default"

    def kubectl(self, *words: str, namespace: str | None = None) -> str:
        scope = ("-n", namespace) if namespace else ()
        return join("kubectl", *self.connection, *scope, *words)

    def kstale(self, *words: str, namespace: str | None = None) -> str:
        # kubectl accepts no flag before a plugin's name, so they go last.
        scope = () if "-A" in words else ("-n", namespace or self.namespace)
        return f"{self.program} {join(*words, *self.connection, *scope)}"


def join(*words: str) -> str:
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    octets = word.encode(errors="replace")
    return "$'" + "".join(chr(o) if bytes([o]).isalnum() else f"\\x{o:02x}" for o in octets) + "'"
