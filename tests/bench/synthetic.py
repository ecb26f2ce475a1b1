"""Analysis and rendering alone, over a scan that is made up in memory."""

import sys
import time
from types import SimpleNamespace

from kstale.deletion.collector import Policy
from kstale.deletion.preview import preview
from kstale.finalizers.diagnosing import diagnose_scope
from kstale.finalizers.evidence import Evidence
from kstale.finalizers.explaining import Explainer
from kstale.kube.cluster import Feedback
from kstale.kube.inventory import Inventory
from kstale.kube.objects import Object, OwnerReference
from kstale.kube.resources import NAMESPACES, Resource, Resources
from kstale.owners.audit import audit
from kstale.owners.references import Graph
from kstale.render.deletion import show_preview
from kstale.render.documents import to_json
from kstale.render.finalizers import show_stuck
from kstale.render.owners import show_audit
from kstale.render.page import Page
from kstale.support.commands import Commands
from kstale.support.memory import collect_rarely

MAPS = Resource("", "v1", "configmaps", "ConfigMap", True, frozenset({"list", "watch", "delete"}))


def scan(size, stuck):
    client = SimpleNamespace(now=time.time, request=lambda *_, **__: b'{"metadata":{}}')
    served = Resources([MAPS])
    cluster = SimpleNamespace(
        client=client, resources=served, feedback=Feedback(), commands=Commands(), namespace="a"
    )
    inventory = Inventory(cluster)
    inventory.add([Object(NAMESPACES, None, "a", "namespace")])
    for n in range(size):
        parent = str((n - 1) // 10)
        owners = (OwnerReference("v1", "ConfigMap", parent, parent, True, True),) * (n > 0)
        held = {"deleted": 1.0, "finalizers": ("example.com/hold",)} if n >= size - stuck else {}
        inventory.add([Object(MAPS, "a", str(n), str(n), owners=owners, **held)])
    return inventory


def main(work, size):
    collect_rarely()
    inventory = scan(size, size if work == "stuck" else size // 1000)
    evidence, page, started = Evidence(inventory), Page(80), time.perf_counter()
    if work == "preview":
        report = preview(evidence, [inventory.objects["0"]], Policy.FOREGROUND)
        show_preview(page, report)
    else:
        report = diagnose_scope(Explainer(evidence), None, 60)
        show_stuck(page, report)
        show_audit(page, audit(Graph(inventory), None))
    assert report.items and page.plain() and to_json("Report", None, report)
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
