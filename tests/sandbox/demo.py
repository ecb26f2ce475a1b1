"""`make demo`: break a real control plane in several ways, and let kstale explain each."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys

from tests.sandbox.broken import (
    blocked_deployment,
    held_deployment,
    ignored_widget,
    stuck_namespace,
)
from tests.sandbox.informers import Controllers, constant_writes
from tests.sandbox.plane import ControlPlane
from tests.sandbox.products import Product
from tests.sandbox.running import BIN, environment
from tests.sandbox.shop import Shop, empty
from tests.sandbox.staging import Stage


def show(plane, title, *words, expect=0):
    print(f"\n# {title}\n$ {shlex.join(['kstale', *words])}", flush=True)
    env = environment(plane.folder, plane.kubeconfig) | {"TERM": "xterm"}
    code = subprocess.run([BIN / "kstale", *words], env=env, cwd=plane.folder).returncode
    if code != expect:
        sys.exit(f"The demo expected exit code {expect}, and got {code}.")


def held_pod_watch(plane):
    with Shop(Stage(plane.api, "store")) as shop:
        show(plane, "A healthy cluster, with no metrics to read", "lag")
        with shop.with_unseen_pods(plane):
            show(plane, "The controller-manager's watch of Pods is held", "lag", expect=1)


def stalled_watch_cache(plane):
    with plane.watch_caches["/pods"].stalled():
        stage = Stage(plane.api, "batch")
        stage.workload("ReplicaSet", "workers", replicas=2)
        stage.pods(2)
        show(plane, "The API server's cache of Pods has stalled", "lag", expect=1)
    empty(stage)
    show(plane, "It is released, and probes time the controllers", "lag", "--probe")


def blocked_and_ignored(plane):
    api, stage = plane.api, Stage(plane.api, "orders")
    blocked_deployment(stage)
    show(plane, "A controller that is blocked", "why", "deploy/api", "-n", "orders", expect=1)

    operator = ignored_widget(stage)
    show(plane, "And one that sees nothing", "why", "widget/cart", "-n", "orders", expect=1)
    api.delete(operator.definition)


def deletions(plane):
    held_deployment(Stage(plane.api, "shop"))
    show(plane, "What a Deployment owns", "owners", "tree", "deploy/web", "-n", "shop")
    preview = ("delete", "deploy/web", "-n", "shop", "--cascade=foreground", "--dry-run")
    show(plane, "What deleting it would do", *preview)

    stuck_namespace(plane.api, "legacy")
    show(plane, "A namespace that will not go", "finalizers", "ns/legacy", expect=1)
    show(plane, "Its repair", "finalizers", "ns/legacy", "--patch", "--yes")


def teardown(plane):
    with Product(plane, "kopf", "acme") as product:
        manifest = plane.folder / "acme.yaml"
        product.apply(manifest)
        alone = ("delete", "deploy/acme", "-n", "acme", "--dry-run")
        show(plane, "What deleting an operator would break", *alone)
        show(plane, "Its uninstall, in waves", "delete", "-f", manifest.name, "--yes")


def stalled_informers(plane):
    stage = Stage(plane.api, "load")
    with Controllers(plane) as controllers, constant_writes(plane.api, stage.name):
        lag = ("lag", "--metrics-url", controllers.url)
        show(plane, "Healthy informers, under constant writes", *lag)
        with controllers.relay.stalled():
            # The constant writer's next write may come only after lag has taken its fence.
            stage.config_map("unseen")
            show(plane, "Their connection is stalled", *lag, expect=1)
        show(plane, "And released", *lag)


def main():
    print("Starting etcd, kube-apiserver and kube-controller-manager.", flush=True)
    with ControlPlane(stallable=["/pods"], holdable=True) as plane:
        # Only the last scenes need the Go program, which takes minutes to build the first time.
        command = ["nice", sys.executable, "-m", "tests.sandbox.tools", "--demo"]
        log = plane.folder / "build.log"
        with (
            log.open("w") as output,
            subprocess.Popen(command, stderr=output, process_group=0) as build,
        ):
            try:
                with plane.scheduler():
                    held_pod_watch(plane)
                    stalled_watch_cache(plane)
                blocked_and_ignored(plane)
                deletions(plane)
                teardown(plane)
                follow_build(build, log)
            finally:
                if build.poll() is None:
                    os.killpg(build.pid, signal.SIGTERM)  # The compiler is its child.
        stalled_informers(plane)
    print("\nThe sandbox is stopped and removed.")


def follow_build(build, log):
    if build.poll() is None:
        print("\nThe last scenes need real informers, which are still being built.", flush=True)
    with log.open() as progress:
        while build.poll() is None:
            print(progress.read(), end="", flush=True)
            with contextlib.suppress(subprocess.TimeoutExpired):
                build.wait(1)
    if build.returncode:
        sys.exit(log.read_text())


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
