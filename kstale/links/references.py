"""Fields in which one object names another."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from kstale.model.documents import mappings_in
from kstale.model.resources import (
    ACCOUNTS,
    CLAIMS,
    CONFIG_MAPS,
    NODES,
    PRIORITY_CLASSES,
    SECRETS,
    Resource,
)


class Reference(NamedTuple):
    resource: Resource
    namespace: str | None
    name: str
    verb: str
    optional: bool = False


@dataclass(frozen=True)
class NameField:
    """Beside the name can stand a `namespace`, a `kind` and `optional`, which are all heeded."""

    verb: str
    target: Resource
    path: str
    """Dotted, with [] after each list."""
    optional: bool = False

    def under(self, prefix: str) -> "NameField":
        return replace(self, path=f"{prefix}.{self.path}")

    def references(self, value: Any, namespace: str | None) -> Iterator[Reference]:
        path, _, last = self.path.rpartition(".")
        for holder in mappings_at(value, path):
            name = holder.get(last)
            if name and isinstance(name, str) and holder.get("kind") in (None, self.target.kind):
                place = self.target.scope(str(holder.get("namespace") or namespace))
                optional = self.optional or holder.get("optional") is True
                yield Reference(self.target, place, name, self.verb, optional)


def mappings_at(value: Any, path: str) -> list[dict[str, Any]]:
    holders = mappings_in([value])
    for step in filter(None, path.split(".")):
        below = [holder.get(step.removesuffix("[]")) for holder in holders]
        lists = below if step.endswith("[]") else [below]
        holders = [each for items in lists for each in mappings_in(items)]
    return holders


def references_in(
    value: Any, fields: Iterable[NameField], namespace: str | None
) -> list[Reference]:
    return list(dict.fromkeys(r for field in fields for r in field.references(value, namespace)))


def ephemeral_claims(pod_name: str, spec: Any, namespace: str | None) -> list[Reference]:
    """The claim of an ephemeral volume is named after the Pod and the volume."""
    volumes = (each for each in mappings_at(spec, "volumes[]") if each.get("ephemeral") is not None)
    return [
        Reference(CLAIMS, namespace, f"{pod_name}-{each.get('name')}", "mounts") for each in volumes
    ]


MOUNTED_CLAIMS = NameField("mounts", CLAIMS, "volumes[].persistentVolumeClaim.claimName")
POD_SPEC_FIELDS = (
    MOUNTED_CLAIMS,
    NameField("mounts", SECRETS, "volumes[].secret.secretName"),
    NameField("mounts", SECRETS, "volumes[].projected.sources[].secret.name"),
    NameField("mounts", SECRETS, "volumes[].csi.nodePublishSecretRef.name"),
    NameField("mounts", CONFIG_MAPS, "volumes[].configMap.name"),
    NameField("mounts", CONFIG_MAPS, "volumes[].projected.sources[].configMap.name"),
    *(
        NameField("uses", target, f"{containers}[].{path}.name")
        for containers in ("initContainers", "containers")
        for target, path in (
            (SECRETS, "env[].valueFrom.secretKeyRef"),
            (SECRETS, "envFrom[].secretRef"),
            (CONFIG_MAPS, "env[].valueFrom.configMapKeyRef"),
            (CONFIG_MAPS, "envFrom[].configMapRef"),
        )
    ),
    NameField("pulls-with", SECRETS, "imagePullSecrets[].name"),
    NameField("runs-as", ACCOUNTS, "serviceAccountName"),
    NameField("uses", PRIORITY_CLASSES, "priorityClassName"),
    NameField("runs-on", NODES, "nodeName"),
)
