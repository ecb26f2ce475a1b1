"""kstale beside kubectl and the plugins that do the same work, near the server and far from it."""

import shutil
import subprocess
import sys

from kstale.cluster.connection import Cluster, Feedback
from kstale.model.connection_options import ConnectionOptions
from kstale.model.resources import PODS
from tests.bench.lag import released_program
from tests.bench.measuring import compare, kstale
from tests.sandbox.distance import Distance
from tests.sandbox.running import environment
from tests.sandbox.tools import program

_NAMESPACE = "bench-9"
_VERBS = ("GET ", "POST ", "PATCH ")


def peer(name, *words):
    if path := shutil.which(name):
        return {name: [path, *words]}
    print(f"\n{name} is not on the PATH, and is left out.")
    return {}


def stored_types(plane):
    view = Cluster(ConnectionOptions(str(plane.kubeconfig)), Feedback(), "kstale").view()
    view.scan(None)
    types = [resource for resource in view.resources.preferred if resource.stored]
    print(f"\n{len(view.index.objects):,} objects of {len(types)} types")
    return types


def kubectl_get(types, *scope):
    return [program("kubectl"), "get", ",".join(each.name for each in types), *scope, "-o", "json"]


def bare_loop(plane, paths):
    connection = [plane.url, plane.authority.certificate, plane.tokens["admin"]]
    return [sys.executable, "-m", "tests.bench.bare_loop", *connection, *paths]


def reads_of_lag(types):
    """Every Pod and custom object in full, and then the position of each watch cache."""
    whole = [f"{kind.path()}#whole" for kind in types if kind == PODS or not kind.built_in]
    query = "limit=1&resourceVersion=1&resourceVersionMatch=NotOlderThan"
    return [*whole, *(f"{kind.path()}?{query}" for kind in types)]


def on_whole_cluster(plane, rounds):
    env, types = environment(plane.folder, plane.kubeconfig), stored_types(plane)
    rest = [kind.path() for kind in types if kind.built_in and kind != PODS]
    baselines = {
        "kubectl": kubectl_get(types, "-A"),
        "bare loop": bare_loop(plane, [kind.path() for kind in types]),
        "bare loop for doctor": bare_loop(plane, [*reads_of_lag(types), *rest]),
    }
    scans = kstale("finalizers -A --older-than=0s", "doctor -A --older-than=0s")
    compare(env, rounds, baselines, scans)
    for line, command in scans.items():
        trace = subprocess.run([*command, "-v"], env=env, capture_output=True, text=True).stderr
        print(f"{line}: {sum(each.startswith(_VERBS) for each in trace.splitlines())} requests")


def beside_plugins(plane, rounds):
    tree = peer("kubectl-tree", "-n", _NAMESPACE, "configmap", "root")
    trees = kstale(f"owners tree -n {_NAMESPACE}", f"owners tree cm/root -n {_NAMESPACE}")
    check = peer("kubectl-check-ownerreferences", "--qps=1000", "--burst=1000")
    with Distance(plane.port, round_trip=0.05) as far:
        for place, url in {"On loopback": plane.url, "50 ms away": far.url}.items():
            print(f"\n{place}:")
            env = environment(plane.folder, plane.write_kubeconfig("bench", server=url))
            compare(env, rounds * 5, tree, trees)
            compare(env, rounds, check, kstale("owners check -A"))


def without_http_2(plane, rounds):
    """As behind a gateway that speaks only HTTP/1.1, beside the release that spoke nothing else."""
    released = released_program(plane.folder)
    with (
        plane.another_api_server(disable_http2_serving="true") as port,
        Distance(port, round_trip=0.05) as far,
    ):
        for place, url in {
            "On loopback": f"https://127.0.0.1:{port}",
            "50 ms away": far.url,
        }.items():
            print(f"\n{place}, with HTTP/1.1:")
            env = environment(plane.folder, plane.write_kubeconfig("bench", server=url))
            for line, times in {f"owners tree -n {_NAMESPACE}": 5, "owners check -A": 1}.items():
                compare(env, rounds * times, {"d399ca0": [*released, *line.split()]}, kstale(line))


def on_one_namespace(plane, rounds):
    env = environment(plane.folder, plane.kubeconfig)
    namespaced = [each for each in stored_types(plane) if each.namespaced]
    baseline = {"kubectl": kubectl_get(namespaced, "-n", _NAMESPACE)}
    compare(env, rounds, baseline, kstale(f"delete cm/root --dry-run -n {_NAMESPACE}"))
    tree, why = (kstale(f"{name} deploy/web -n {_NAMESPACE}") for name in ("owners tree", "why"))
    compare(env, rounds * 3, tree, why)
    with Distance(plane.port, round_trip=0.05) as far:
        (command,) = why.values()
        distant = {"why, 50 ms away": [*command, "--server", far.url]}
        compare(env, rounds * 5, why, distant)
    baseline = {"kubectl": [program("kubectl"), "get", "ns", "default"]}
    compare(env, rounds * 5, baseline, kstale("--help", "__complete fin"))
