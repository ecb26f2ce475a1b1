"""Reading the files that users point at, however their editor saved them, and writing our own."""

import contextlib
import io
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from kstale.model.support.errors import KstaleError


def home() -> Path:
    try:
        return Path.home()
    except RuntimeError:
        return Path.cwd()  # An arbitrary UID in a container may have no home.


def read_text(path: str | Path, what: str) -> str:
    try:
        return decode(Path(path).read_bytes())
    except UnicodeError:
        raise KstaleError(f"{what} {path} is not UTF-8 or UTF-16 text") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise KstaleError(f"cannot read {what} {path}: {reason}") from None


def decode(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8 or UTF-16, with or without a BOM, and normalize its line endings."""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors).read()


def read_token(path: str | Path) -> str:
    return checked_token(read_text(path, "token file"), f"token file {path}")


def checked_token(text: str, origin: str) -> str:
    """Return a token without surrounding space, after checking that it is one line of ASCII.

    libcurl would send a line break in it as the start of another header.
    """
    token = text.strip()
    if not token:
        raise KstaleError(f"{origin} is empty")
    if not (token.isascii() and token.isprintable()):
        raise KstaleError(f"{origin} must be one line of ASCII text")
    return token


@contextlib.contextmanager
def written_whole(path: Path) -> Iterator[IO[bytes]]:
    """Write a file atomically: it gets its name only once it is complete.

    Only its owner can read it, from the start.
    """
    descriptor, unfinished = tempfile.mkstemp(suffix=".partial", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(unfinished).replace(path)
    finally:
        Path(unfinished).unlink(missing_ok=True)


def state_root() -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else home() / ".local" / "state") / "kstale"
