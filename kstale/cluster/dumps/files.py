"""The files in a folder or an archive, one at a time. Nothing is unpacked to disk."""

import gzip
import io
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, cast

from msgspec import Struct

from kstale.model.gaps import Gap
from kstale.model.support.errors import KstaleError

_MIB = 2**20
MOST_FILE_BYTES = 512 * _MIB
MOST_BYTES = 2048 * _MIB
MOST_FILES = 500_000
DEEPEST_ARCHIVE = 3
_SKIPPING_DISCOUNT = 10
_WANTED = (".json", ".yaml", ".yml", ".gz", ".tgz", ".tar", ".zip")
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    tarfile.TarError,
    zipfile.BadZipFile,
)


class DumpFile(Struct, frozen=True):
    name: str
    path: str
    """The name, prefixed with those of any inner archives that hold the file."""
    data: bytes
    advance: Callable[[float], None]
    """Reports progress, given the fraction of this file that is done."""


class _TooMuch(Exception):
    pass


def unreadable(name: str, why: str) -> Gap:
    return Gap(name, None, "UnreadableFile", why)


class DumpFiles:
    def __init__(self, path: str, advance: Callable[[float], None]) -> None:
        self._path = Path(path)
        self._advance = advance
        self._bytes = 0
        self._files = 0

    def __iter__(self) -> Iterator[DumpFile | Gap]:
        paths, gaps = self._on_disk()
        yield from gaps
        total, done = sum(paths.values()) or 1, 0
        try:
            for path, size in paths.items():
                name = path.name if path == self._path else str(path.relative_to(self._path))
                yield from self._from_disk(path, name, done / total, size / total)
                done += size
        except _TooMuch:
            limits = f"{MOST_BYTES // _MIB:,} MiB or {MOST_FILES:,} files"
            yield unreadable(self._path.name, f"the rest was not read, as it is past {limits}")

    def _on_disk(self) -> tuple[dict[Path, int], list[Gap]]:
        try:
            if not self._path.is_dir():
                return {self._path: self._path.stat().st_size}, []
        except (OSError, ValueError) as error:
            raise KstaleError(
                f"cannot read {self._path}: {getattr(error, 'strerror', error)}"
            ) from None
        sizes, failures = {}, list[OSError]()
        for folder, below, names in os.walk(self._path, onerror=failures.append):
            below.sort()
            for path in (Path(folder, name) for name in sorted(names) if _is_wanted(name)):
                # Read only regular files, since a pipe could block for ever.
                if path.is_file():
                    sizes[path] = path.stat().st_size
        return sizes, [
            unreadable(str(o_s_error.filename), str(o_s_error.strerror)) for o_s_error in failures
        ]

    def _from_disk(
        self, path: Path, name: str, before: float, share: float
    ) -> Iterator[DumpFile | Gap]:
        try:
            with path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size or 1
                source = file if file.seekable() else io.BytesIO(self._read(file))
                start = 0
                for found in self._unpack(source, name, name, depth=0):
                    end = min(source.tell(), size)

                    def advance(done: float, start: int = start, end: int = end) -> None:
                        self._advance(before + share * (start + (end - start) * done) / size)

                    yield found if isinstance(found, Gap) else DumpFile(*found, advance)
                    advance(1)
                    start = end
        except _DAMAGE as error:
            yield unreadable(name, _damage(error))

    def _unpack(
        self, file: IO[bytes], name: str, path: str, depth: int
    ) -> Iterator[tuple[str, str, bytes] | Gap]:
        """Yield the name, path and content of each file, unpacking any archives.

        Archives are recognized by their content, since file extensions can be wrong.
        """
        head = file.read(tarfile.BLOCKSIZE)
        file.seek(0)
        is_tar, is_zip, is_gzip = (
            _is_tar(head),
            head[:4] == b"PK\3\4",
            head[:2] == b"\x1f\x8b",
        )
        if not (is_tar or is_zip or is_gzip):
            yield name, path, self._read(file)
        elif depth >= 2 * DEEPEST_ARCHIVE:  # A .tar.gz is two layers.
            yield unreadable(path, f"archives are nested more than {DEEPEST_ARCHIVE} deep")
        elif is_gzip:
            with gzip.GzipFile(fileobj=file, mode="rb") as inflated:
                yield from self._unpack(
                    cast(IO[bytes], inflated), name.removesuffix(".gz"), path, depth + 1
                )
        else:
            for member, content in self._tar_members(file) if is_tar else self._zip_members(file):
                inner = member if path == self._path.name else f"{path}/{member}"
                try:
                    yield from self._unpack(
                        io.BytesIO(self._read(content)), member, inner, depth + 2 - depth % 2
                    )
                except _DAMAGE as error:
                    yield unreadable(inner, _damage(error))

    def _tar_members(self, file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
        with tarfile.open(fileobj=file, mode="r|") as archive:
            for member in archive:
                wanted = member.isfile() and _is_wanted(member.name)
                # A skipped member is still decompressed, so it counts a little toward the limit.
                self._count(0 if wanted else member.size // _SKIPPING_DISCOUNT)
                if wanted and (content := archive.extractfile(member)):
                    yield member.name, content

    def _zip_members(self, file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                self._count(0)
                if not member.is_dir() and _is_wanted(member.filename):
                    with archive.open(member) as content:
                        yield member.filename, content

    def _read(self, file: IO[bytes]) -> bytes:
        if isinstance(file, io.BytesIO):
            return file.getvalue()  # It was counted when it was read.
        parts, size = io.BytesIO(), 0
        while chunk := file.read(4 * _MIB):
            size += parts.write(chunk)
            if size > MOST_FILE_BYTES:
                self._count(size)
                raise ValueError(f"it is larger than the limit of {MOST_FILE_BYTES // _MIB} MiB")
        self._count(size)
        return parts.getvalue()

    def _count(self, size: int) -> None:
        self._bytes, self._files = self._bytes + size, self._files + (size == 0)
        if self._bytes > MOST_BYTES or self._files > MOST_FILES:
            raise _TooMuch


def _is_tar(first_block: bytes) -> bool:
    """Tell whether a file is a tar archive, from its first block.

    Looking for "ustar" is not enough: an empty tar and one in the oldest format both lack it.
    """
    try:
        tarfile.TarInfo.frombuf(first_block, "utf-8", "replace")
    except tarfile.HeaderError:
        return first_block == bytes(tarfile.BLOCKSIZE)
    return True


def _is_wanted(name: str) -> bool:
    """Tell whether a file may hold objects, from its name.

    This leaves out compressed logs, and the ._ files that macOS adds to archives.
    """
    return (
        name.endswith(_WANTED)
        and not Path(name).name.startswith("._")
        and ".log" not in Path(name).suffixes
    )


def _damage(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error) or "it is damaged"
