"""Snapshots, dumps and a fleet."""

import json
import tempfile
from pathlib import Path

import yaml

from tests.bench.measuring import compare, kstale
from tests.sandbox.distance import Distance
from tests.sandbox.fleet import fleet_kubeconfig
from tests.sandbox.plane import ControlPlane
from tests.sandbox.running import BIN, Kstale, environment

_CONTEXTS = 20
_POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "pod-NUMBER", "namespace": "shop", "uid": "uid-NUMBER"},
    "spec": {
        "containers": [
            {"name": "main", "env": [{"name": f"KEY_{n}", "value": "v" * 40} for n in range(40)]}
        ]
    },
    "status": {"phase": "Running"},
}


def on_snapshot(plane, rounds):
    env, path = environment(plane.folder, plane.kubeconfig), plane.folder / "all.tar.gz"
    compare(env, 1, {}, {"snapshot -A": [BIN / "kstale", "snapshot", path, "-A"]})
    print(f"It is {path.stat().st_size / 2**20:.1f} MiB.")
    for line in ("finalizers -A --older-than=0s", "doctor -A --older-than=0s"):
        live = kstale(line)
        compare(env, rounds, live, {"from the snapshot": [*live[line], "--from", path]})


def on_dumps(rounds):
    formats = {
        "json": (200, '{"apiVersion": "v1", "kind": "List", "items": [', ",", "]}"),
        "yaml": (50, "apiVersion: v1\nkind: List\nitems:\n", "", ""),
    }
    items = {"json": json.dumps(_POD, indent=4), "yaml": yaml.safe_dump([_POD])}
    with tempfile.TemporaryDirectory() as folder:
        for ending, (largest, head, between, tail) in formats.items():
            commands = []
            for megabytes in (largest // 10, largest):
                path, item = Path(folder, f"{megabytes}.{ending}"), items[ending]
                pods = (
                    item.replace("NUMBER", str(n)) for n in range(megabytes * 10**6 // len(item))
                )
                path.write_text(head + between.join(pods) + tail)
                command = [BIN / "kstale", "finalizers", "--from", path]
                commands.append({f"{megabytes} MB of {ending}": command})
            compare(environment(Path(folder)), rounds, *commands)


def on_fleet(rounds):
    with ControlPlane() as plane, Distance(plane.port, round_trip=0.05) as relay:
        contexts = {f"c{n}": {"server": relay.url} for n in range(_CONTEXTS)}
        path = fleet_kubeconfig(plane, contexts)
        answer = Kstale(plane.folder, path).json("doctor", "--context=c0")
        assert sum(item["status"] == "ok" for item in answer.items) >= 6, answer.text
        for line in ("doctor", "doctor --skip lag"):
            loop = f'for name in {" ".join(contexts)}; do "$0" {line} --context "$name"; done'
            in_turn = {"in turn": ["bash", "-c", loop, BIN / "kstale"]}
            together = kstale(f"{line} --all-contexts")
            compare(environment(plane.folder, path), rounds, in_turn, together)
