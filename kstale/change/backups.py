"""Saving an object before it is changed."""

import os
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from kstale.change.run_folder import RunFolder, safe_name, state_root
from kstale.change.writes import Stored
from kstale.model.decoding import decode_json
from kstale.model.resources import NAMESPACES, SECRETS
from kstale.model.secrecy import without_reason
from kstale.support.errors import KstaleError
from kstale.support.yaml_text import DEEPEST_YAML, depth_of, dump_yaml


def save_backup(folder: RunFolder, stored: Stored) -> Path:
    target = stored.object
    parts = [
        target.resource.name,
        target.namespace,
        target.name,
        target.uid[:8],
        target.resource_version,
    ]
    text = _as_yaml(stored)
    try:
        path = folder.path() / ("_".join(safe_name(part) for part in parts if part) + ".yaml")
        _write_whole(path, text)
    except OSError as error:
        raise KstaleError(f"cannot save a backup under {state_root()}: {error.strerror}") from None
    return path


def _as_yaml(stored: Stored) -> str:
    resource = stored.object.resource
    body = decode_json(stored.body, dict[str, Any])
    if resource == SECRETS:
        body = {"metadata": {k: v for k, v in body["metadata"].items() if k != "annotations"}}
    if resource == NAMESPACES:
        for condition in body.get("status", {}).get("conditions", ()):
            # It quotes whatever refused the delete of its content, which may be a Secret.
            if condition.get("reason") == "ContentDeletionFailed":
                condition["message"] = without_reason(condition.get("message", ""))
    # The items of a list do not carry their type.
    document = {"apiVersion": resource.api_version, "kind": resource.kind} | body
    if depth_of(document) > DEEPEST_YAML:
        return msgspec.json.encode(document).decode() + "\n"  # JSON is YAML too.
    return dump_yaml(document)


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
