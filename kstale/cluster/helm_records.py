"""The manifest that Helm stored for a release. This is the one Secret whose data kstale reads."""

import base64
import zlib

from kstale.cluster.connection import Cluster
from kstale.cluster.view import View
from kstale.connect.transport import MIB
from kstale.model.decoding import Shape, decode_json
from kstale.model.documents import Document
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.resources import CONFIG_MAPS, SECRETS
from kstale.support.errors import KstaleError

_MOST_BYTES = 64 * MIB


class NoRelease(KstaleError):
    """It was never installed here, or is not any more."""


class _Record(Shape, frozen=True):
    data: dict[str, str] = {}


class _Info(Shape, frozen=True):
    status: str = ""


class Hook(Shape, frozen=True):
    name: str = ""
    kind: str = ""
    events: list[str] | None = None


class Release(Shape, frozen=True):
    """Its values are never decoded."""

    manifest: str = ""
    hooks: list[Hook] | None = None
    info: _Info = _Info()


def read_release(cluster: Cluster, name: str) -> tuple[Object, Release]:
    """Its newest record, and what that holds."""
    record = _newest_record(cluster, name)
    try:
        encoded = cluster.client.get(record.path, _Record).data["release"]
        # A Secret adds a layer of base64 to Helm's own.
        packed = base64.b64decode(
            base64.b64decode(encoded) if record.resource == SECRETS else encoded
        )
        if packed.startswith(b"\x1f\x8b"):
            packed = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(packed, _MOST_BYTES)
        release = decode_json(packed, Release)
    except RequestError as error:
        # A decoding error can quote a value.
        reason = "it is damaged, or too large" if error.reason == "Malformed" else error.message
        raise KstaleError(f"cannot read Helm's record {record}: {reason}") from None
    except (KeyError, ValueError, zlib.error):
        raise KstaleError(f"cannot read Helm's record {record}: it is damaged") from None
    if release.info.status == "uninstalled":
        raise NoRelease(f"the release {name} is already uninstalled; Helm keeps only its history")
    return record, release


def is_another_releases(view: View, target: Object, release: str) -> bool:
    """By the marks that Helm puts on what it installs."""
    found = view.body(target.resource, Document, target.namespace, target.name)
    marks = found.annotations("meta.helm.sh/*") if isinstance(found, Document) else {}
    own = {"name": release, "namespace": view.commands.namespace}
    return any(marks.get(f"meta.helm.sh/release-{key}", own[key]) != own[key] for key in own)


def _newest_record(cluster: Cluster, name: str) -> Object:
    view, namespace = cluster.view(), cluster.namespace
    for resource in (SECRETS, CONFIG_MAPS):
        records = view.select(resource, Object, namespace, f"owner=helm,name={name}")
        if isinstance(records, Gap):
            raise KstaleError(f"cannot read Helm's records: {records.message}")
        if numbered := [each for each in records if each.name.rpartition(".v")[2].isdecimal()]:
            return max(numbered, key=lambda each: int(each.name.rpartition(".v")[2]))
    raise NoRelease(
        f"there is no Helm release {name} in namespace {namespace} on {cluster.context}"
    )
