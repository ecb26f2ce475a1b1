"""Working out the resource types in a dump, since few dumps include discovery data."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from kstale.model import resources
from kstale.model.resources import Resource, group_of

_SHORT_NAMES = {
    "Pod": "po",
    "Node": "no",
    "Namespace": "ns",
    "ConfigMap": "cm",
    "Event": "ev",
    "Service": "svc",
    "ServiceAccount": "sa",
    "PersistentVolumeClaim": "pvc",
    "PersistentVolume": "pv",
    "StorageClass": "sc",
    "Deployment": "deploy",
    "ReplicaSet": "rs",
    "StatefulSet": "sts",
    "DaemonSet": "ds",
    "CronJob": "cj",
    "Ingress": "ing",
    "HorizontalPodAutoscaler": "hpa",
    "ResourceQuota": "quota",
    "PodDisruptionBudget": "pdb",
    "CustomResourceDefinition": "crd",
}
WELL_KNOWN = [
    replace(each, short_names=tuple(_SHORT_NAMES.get(each.kind, "").split()))
    for each in vars(resources).values()
    if isinstance(each, Resource)
]


def guessed(api_version: str, kind: str, *, namespaced: bool) -> Resource:
    """Build a Resource from a kind, guessing the plural, which only a CRD or discovery can give."""
    plural = re.sub(
        "(?<=[^aeiou])ys$", "ies", re.sub("(?<=ss)s$|(?<=[^s]s)s$", "es", f"{kind.lower()}s")
    )
    plural = "endpoints" if kind == "Endpoints" else plural
    return Resource(group_of(api_version), api_version.rpartition("/")[2], plural, kind, namespaced)


def named_by_file(name: str) -> Resource | None:
    """Guess a type from a path such as pvs.json or ingress/NAMESPACE.json.

    This is for items that have no apiVersion or kind.
    """
    path = PurePosixPath(name)
    for part in (path.parent.name, path.stem):
        word = part.replace("-", "")
        for each in WELL_KNOWN:
            names = (each.plural, each.kind.lower(), *(f"{short}s" for short in each.short_names))
            if word in names:
                return each
    return None
