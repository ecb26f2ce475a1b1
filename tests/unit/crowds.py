"""Large faults in memory, for tests and benchmarks of how the answer grows."""

from tests.unit.in_memory import body, node, pod, stuck, terminating_namespace

FOREGROUND = "foregroundDeletion"


def volumes_on_dead_nodes(size):
    """Each volume's claim is mounted by a Pod on a Node of its own."""
    bodies = [terminating_namespace()]
    for n in range(size):
        claim = {"namespace": "shop", "name": f"data-{n}", "uid": f"data-{n}"}
        bodies += [
            node(f"node-{n}", ready="Unknown"),
            pod(f"db-{n}", f"data-{n}", f"node-{n}", deleted=3600, grace=30),
            body("PersistentVolumeClaim", f"data-{n}", "kubernetes.io/pvc-protection"),
            stuck(
                "PersistentVolume",
                f"disk-{n}",
                "kubernetes.io/pv-protection",
                spec={"claimRef": claim, "persistentVolumeReclaimPolicy": "Retain"},
                status={"phase": "Bound"},
            ),
        ]
    return bodies


def foreground_chain(size):
    """Each owns the next, and a finalizer holds the last."""
    bodies = [stuck("ConfigMap", "link-0", FOREGROUND)]
    for n in range(1, size):
        finalizer = FOREGROUND if n < size - 1 else "example.com/hold"
        bodies.append(stuck("ConfigMap", f"link-{n}", finalizer, owners=bodies[-1:]))
    return bodies


def foreground_cycle(size):
    names = [f"link-{n}" for n in range(size)]
    return [
        stuck("ConfigMap", name, FOREGROUND, owners=[body("ConfigMap", names[n - 1])])
        for n, name in enumerate(names)
    ]


CROWDS = {
    "volumes on dead Nodes": (volumes_on_dead_nodes, 3000),
    "a foreground chain": (foreground_chain, 2000),
    "a foreground cycle": (foreground_cycle, 2000),
}
