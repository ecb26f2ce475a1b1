"""Reading a Helm release's manifest from its records.

Helm keeps one record for each revision, in a Secret or, with its other driver, in a ConfigMap.
"""

import base64
import zlib

from kstale.client.transport import MIB
from kstale.cluster.connection import Cluster
from kstale.model import helm
from kstale.model.decoding import Shape, decode_json
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap
from kstale.model.helm import Release
from kstale.model.objects import Object
from kstale.model.resources import CONFIG_MAPS, SECRETS
from kstale.model.support.errors import KstaleError

_MOST_BYTES = 64 * MIB


class NoRelease(KstaleError):
    """The release was never installed in this namespace, or has been uninstalled."""


class _Record(Shape, frozen=True):
    data: dict[str, str] = {}


def read_release(cluster: Cluster, name: str) -> tuple[list[Object], Release]:
    """Return a release's records, oldest first, and the content of the newest."""
    records = _records_of(cluster, name)
    record = records[-1]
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
        # Do not show a decoding error, which could quote a secret value.
        reason = "it is damaged, or too large" if error.reason == "Malformed" else error.message
        raise KstaleError(f"cannot read Helm's record {record}: {reason}") from None
    except (KeyError, ValueError, zlib.error):
        raise KstaleError(f"cannot read Helm's record {record}: it is damaged") from None
    if release.info.status == "uninstalled":
        raise NoRelease(f"the release {name} is already uninstalled; Helm keeps only its history")
    return records, release


def _records_of(cluster: Cluster, name: str) -> list[Object]:
    view, namespace = cluster.view(), cluster.namespace
    failures = []
    for resource in (SECRETS, CONFIG_MAPS):
        listed = view.select(resource, Object, namespace, f"owner=helm,name={name}")
        if isinstance(listed, Gap):
            failures.append(listed)
            # Try ConfigMaps next: Helm's ConfigMap driver is used where Secrets are forbidden.
            if listed.reason == "Forbidden":
                continue
            break
        revisions = {
            revision.number: record
            for record in listed
            if (revision := helm.revision_recorded_in(record.name))
        }
        if revisions:
            return [revisions[number] for number in sorted(revisions)]
    if failures:
        other_way = "\nChoose its objects with -l or -f instead." * (
            failures[0].reason == "Forbidden"
        )
        raise KstaleError(f"cannot read Helm's records: {failures[0].message}{other_way}")
    raise NoRelease(
        f"there is no Helm release {name} in namespace {namespace} on {cluster.context}"
    )
