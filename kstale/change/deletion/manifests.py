"""Reading which objects a manifest names, and what it asks of them. A Secret's data is not kept."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from kstale.model.documents import CONTENT_FIELDS, dig
from kstale.model.support import files
from kstale.model.support.errors import UsageError
from kstale.model.support.structs import compared_without, holds_secrets
from kstale.model.support.text_documents import PlacedMapping, TextError, read_documents
from kstale.model.support.wording import listing

MOST_BYTES = 32 * 2**20
_ENDINGS = (".yaml", ".yml", ".json")


@compared_without("content")
@holds_secrets
class Listed(Struct, frozen=True):
    api_version: str
    kind: str
    namespace: str | None
    name: str
    place: str
    """Such as "app.yaml, line 12"."""
    kept_by_helm: bool = False
    defines: tuple[str, str] | None = None
    """For a CRD, the group and kind."""
    content: Mapping[str, Any] = {}


def read_manifests(paths: Sequence[str], *, recursive: bool) -> list[Listed]:
    """Read the files of -f. Any mistake raises UsageError, so that none of them is acted on."""
    listed = []
    for path in dict.fromkeys(file for given in paths for file in _files(given, recursive)):
        origin = "stdin" if path == "-" else path
        listed += parse_manifest(_text_of(path, origin), origin)
    if not listed:
        origins = ("stdin" if path == "-" else path for path in paths)
        raise UsageError(f"-f: there is no object in {listing(origins)}")
    return listed


def parse_manifest(text: str, origin: str, *, is_helms: bool = False) -> list[Listed]:
    """Parse one manifest. A repeated key is a mistake, but in Helm's the last one wins."""
    listed = []
    try:
        for line, document in read_documents(text):
            pending, is_kept = [(line, document)], _is_kept_by_helm(document)
            while pending:
                line, value = pending.pop()
                line = getattr(value, "line", line)
                if not is_helms:
                    _refuse_repeated_keys(value)
                if (items := _items_of(value, line)) is None:
                    listed.append(replace(_listed(value, line, origin), kept_by_helm=is_kept))
                else:
                    pending += [(line, item) for item in reversed(items)]
    except TextError as error:
        raise UsageError(f"{origin}, {error}") from None
    return listed


def _is_kept_by_helm(document: Any) -> bool:
    """Tell whether Helm keeps a document, as its filterManifestsToKeep does.

    Any resource policy keeps it, but one on an item of a List is not seen.
    """
    annotations = dig(document, "metadata.annotations")
    return isinstance(annotations, dict) and "helm.sh/resource-policy" in annotations


def _refuse_repeated_keys(value: Any) -> None:
    repeated = value.repeated if isinstance(value, PlacedMapping) else None
    if repeated and repeated[0] in ("apiVersion", "kind", "metadata"):
        raise TextError(repeated[1], f"{repeated[0]} appears twice; is a --- missing?")


def _items_of(value: Any, line: int) -> list[Any] | None:
    """Return the items of a List, or None for any other document."""
    if not isinstance(value, dict):
        raise TextError(line, "this is not a Kubernetes object")
    kind = str(value.get("kind"))
    # A custom kind can end in List too, and then has a name.
    if not kind.endswith("List") or ("items" not in value and dig(value, "metadata.name")):
        return None
    items = value.get("items") or []
    if not isinstance(items, list):
        raise TextError(line, "items is not a list")
    for item in items:
        # The items of a PodList leave out their type.
        if isinstance(item, dict) and kind != "List":
            item.setdefault("kind", kind.removesuffix("List"))
            item.setdefault("apiVersion", value.get("apiVersion"))
    return items


def _listed(value: dict[str, Any], line: int, origin: str) -> Listed:
    def text(path: str, *, required: bool = True) -> str:
        found = dig(value, path)
        if found in (None, "") and required:
            raise TextError(line, f"the object has no {path}")
        if not isinstance(found, str | None):
            raise TextError(line, f"{path} is not text; quote it")
        return found or ""

    name, namespace = text("metadata.name"), text("metadata.namespace", required=False)
    if any(part in (".", "..") or "/" in part or "%" in part for part in (name, namespace)):
        raise TextError(line, "its name or namespace cannot be that of an object")
    defined = (str(dig(value, "spec.group")), str(dig(value, "spec.names.kind")))
    return Listed(
        api_version=text("apiVersion"),
        kind=text("kind"),
        namespace=namespace or None,
        name=name,
        place=f"{origin}, line {line}",
        defines=defined if value["kind"] == "CustomResourceDefinition" else None,
        content={
            key: value[key] for key in CONTENT_FIELDS if key in value and value["kind"] != "Secret"
        },
    )


def _files(given: str, recursive: bool) -> Iterator[str]:
    if "://" in given:
        raise UsageError("-f takes no URL; download it, or pipe it to -f -")
    if given in ("-", "") or not Path(given).is_dir():
        yield given
        return

    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}")

    for folder, below, names in os.walk(given, onerror=refuse):
        below[:] = sorted(below) if recursive else []
        yield from (str(Path(folder, name)) for name in sorted(names) if name.endswith(_ENDINGS))


def _text_of(path: str, origin: str) -> str:
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise UsageError(f"{origin} is larger than the limit of {MOST_BYTES // 2**20} MiB")
        return files.decode(data)
    except UnicodeError:
        raise UsageError(f"{origin} is not UTF-8 or UTF-16 text") from None
    except (OSError, ValueError) as error:
        raise UsageError(
            f"cannot read {origin or repr(origin)}: {getattr(error, 'strerror', error)}"
        ) from None
