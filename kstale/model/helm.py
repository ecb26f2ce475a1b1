"""Helm's conventions: how it names its records, and how it marks what a release owns."""

import re
from typing import NamedTuple

import msgspec

from kstale.model.decoding import Shape
from kstale.model.objects import Labelled

_RECORD_NAME = re.compile(r"sh\.helm\.release\.v1\.(.+)\.v([0-9]{1,10})")
_MANAGED_BY = "app.kubernetes.io/managed-by"


class _Info(Shape, frozen=True):
    status: str = ""


class _HookRun(Shape, frozen=True):
    phase: str = ""


class Hook(Shape, frozen=True):
    name: str = ""
    kind: str = ""
    events: list[str] | None = None
    last_run: _HookRun = msgspec.field(default=_HookRun(), name="last_run")


class Release(Shape, frozen=True):
    """The parts of a Helm release that kstale needs. Its chart values are never decoded."""

    name: str = ""
    version: int = 0
    manifest: str = ""
    hooks: list[Hook] | None = None
    info: _Info = _Info()

    @property
    def is_deployed(self) -> bool:
        return self.info.status in ("deployed", "")


class Revision(NamedTuple):
    release: str
    number: int


def revision_recorded_in(name: str) -> Revision | None:
    """Return the revision that a Secret or ConfigMap of this name holds, if it is Helm's."""
    match = _RECORD_NAME.fullmatch(name)
    return Revision(match[1], int(match[2])) if match else None


def why_disowned(release: str, namespace: str, found: Labelled) -> str | None:
    """Say which of Helm's three ownership marks an object lacks, or None if it has them all.

    From 4.3, `helm uninstall` keeps such an object (`checkOwnership`). Earlier versions delete it.
    """
    marks = found.metadata.annotations
    if marks is None or marks.release_name is None or marks.release_namespace is None:
        return "has lost its meta.helm.sh annotations"
    if (marks.release_name, marks.release_namespace) != (release, namespace):
        return f"now belongs to the release {marks.release_name} in {marks.release_namespace}"
    manager = (found.metadata.labels or {}).get(_MANAGED_BY)
    if manager is None:
        return f"has lost its label {_MANAGED_BY}"
    return None if manager == "Helm" else f"is now labelled {_MANAGED_BY}={manager}"
