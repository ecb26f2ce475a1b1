"""Saving an object before it is changed."""

import os
import re
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml

from kstale.kube.fetching import is_secret
from kstale.kube.objects import Object
from kstale.support.errors import KstaleError
from kstale.support.files import home


def backup_root() -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else home() / ".local" / "state") / "kstale"


class Backups:
    """One folder for each run, made at its first write."""

    def __init__(self, context: str | None) -> None:
        self._prefix = (
            f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{_safe(context or 'cluster')}-"
        )
        self.folder: Path | None = None

    def save(self, target: Object, body: dict[str, Any]) -> Path:
        document = {"apiVersion": target.resource.api_version, "kind": target.resource.kind}
        if is_secret(target.resource):
            metadata = {k: v for k, v in body["metadata"].items() if k != "annotations"}
            body = {"metadata": metadata}
        text = yaml.safe_dump(document | body, sort_keys=False)
        parts = [
            target.resource.name,
            target.namespace,
            target.name,
            target.uid[:8],
            str(body["metadata"].get("resourceVersion", "")),
        ]
        try:
            if self.folder is None:
                backup_root().mkdir(mode=0o700, parents=True, exist_ok=True)
                self.folder = Path(tempfile.mkdtemp(prefix=self._prefix, dir=backup_root()))
            path = self.folder / ("_".join(_safe(part) for part in parts if part) + ".yaml")
            _write_whole(path, text)
        except OSError as error:
            raise KstaleError(
                f"cannot save a backup under {backup_root()}: {error.strerror}"
            ) from None
        return path


def _write_whole(path: Path, text: str) -> None:
    """The file is private from the start, and has its name only once it is complete."""
    descriptor, unfinished = tempfile.mkstemp(suffix=".partial", dir=path.parent)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        Path(unfinished).replace(path)
    finally:
        Path(unfinished).unlink(missing_ok=True)


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9.-]", "-", text)[:60]
