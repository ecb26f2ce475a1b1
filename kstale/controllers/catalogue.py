"""Looking a finalizer up in catalogue.toml."""

import functools
from fnmatch import fnmatchcase
from importlib import resources

import msgspec

NAMESPACE_CONTENT = "kubernetes"
CLAIM_PROTECTION = "kubernetes.io/pvc-protection"
VOLUME_PROTECTION = "kubernetes.io/pv-protection"
JOB_TRACKING = "batch.kubernetes.io/job-tracking"
DEFINITION_CLEANUP = "customresourcecleanup.apiextensions.k8s.io"
ATTACHER_PREFIX = "external-attacher/"


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    keys: tuple[str, ...]
    handler: str
    if_removed: str
    workloads: tuple[str, ...] = ()
    guards_data: bool = False
    also_deletes: str = ""


@functools.cache
def entries() -> list[Entry]:
    data = resources.files(__package__).joinpath("catalogue.toml").read_bytes()
    return msgspec.toml.decode(data, type=dict[str, list[Entry]])["finalizers"]


@functools.cache
def look_up(key: str) -> Entry | None:
    return next((e for e in entries() if any(fnmatchcase(key, k) for k in e.keys)), None)


def if_removed(key: str) -> str:
    entry = look_up(key)
    return entry.if_removed if entry else "anything that it was meant to clean up is left behind"
