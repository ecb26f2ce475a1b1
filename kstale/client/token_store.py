"""Saving refreshed oidc tokens, which is the only time that kstale writes to a kubeconfig.

An issuer may accept a refresh token only once, so kubectl needs the new one too.
"""

import contextlib
import errno
import json
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from kstale.client.kubeconfig import AuthProviderEntry, documents_in
from kstale.model.documents import dig, mappings_in
from kstale.model.support.clock import clock
from kstale.model.support.errors import KstaleError
from kstale.model.support.files import read_text, written_whole
from kstale.model.support.yaml_text import dump_yaml

_LOCK_PATIENCE = 2.0


def require_writable(provider: AuthProviderEntry) -> None:
    """Raise an error unless new tokens can be saved in the provider's kubeconfig.

    Call this before a refresh, which may use up the old refresh token.
    """
    path = Path(provider.file)
    with _locked(path):
        if not (
            path.is_file() and all(os.access(p, os.W_OK) for p in (path, path.resolve().parent))
        ):
            raise _failure(path, "it is read-only")
        documents_in(read_text(path, "kubeconfig"), path)  # Only the first was parsed so far.


def store_tokens(provider: AuthProviderEntry, tokens: Mapping[str, str]) -> None:
    path = Path(provider.file)
    with _locked(path):
        text = _with_tokens(read_text(path, "kubeconfig"), provider, tokens)
        if b"\r" in path.read_bytes():
            text = text.replace("\n", "\r\n")
        _replace(path.resolve(), text.encode())


def _with_tokens(text: str, provider: AuthProviderEntry, tokens: Mapping[str, str]) -> str:
    path = Path(provider.file)
    wanted = documents_in(text, path)
    for named in mappings_in(dig(wanted[0], "users")):
        settings = dig(named, "user.auth-provider.config")
        if named.get("name") == provider.user and isinstance(settings, dict):
            settings.update(tokens)
    # Replace the tokens in the text, which keeps its comments. If that does not give the wanted
    # document, serialize it anew.
    for name, new in tokens.items():
        if old := provider.config.get(name):
            text = text.replace(old, new)
    with contextlib.suppress(KstaleError):
        if documents_in(text, path) == wanted:
            return text
    if len(wanted) == 1 and text.lstrip().startswith("{"):
        return json.dumps(wanted[0], indent=2) + "\n"
    return "---\n".join(map(dump_yaml, wanted))


def _replace(path: Path, content: bytes) -> None:
    before = path.stat()
    if before.st_nlink > 1:
        path.write_bytes(content)  # Write in place, or its hard links would keep the old token.
        return
    try:
        with written_whole(path) as file:
            file.write(content)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        path.write_bytes(content)  # A file that is mounted into a container cannot be renamed over.
    path.chmod(stat.S_IMODE(before.st_mode))
    if hasattr(os, "chown"):
        # Under sudo the new file would belong to root.
        with contextlib.suppress(PermissionError):
            os.chown(path, before.st_uid, before.st_gid)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Lock a kubeconfig the way kubectl does, by creating PATH.lock."""
    lock, deadline = Path(f"{path}.lock"), clock.monotonic() + _LOCK_PATIENCE
    try:
        while not _create(lock):
            if clock.monotonic() > deadline:
                raise _failure(path, f"it is locked. If no kubectl is running, remove {lock}")
            clock.sleep(0.05)
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
    except OSError as error:
        raise _failure(path, str(error.strerror).lower()) from None


def _create(lock: Path) -> bool:
    try:
        lock.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _failure(path: Path, cause: str) -> KstaleError:
    return KstaleError(f"the oidc token has expired, and {path} cannot take a new one: {cause}")
