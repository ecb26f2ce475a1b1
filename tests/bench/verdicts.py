"""How long a pipeline waits to learn how a rollout went."""

import statistics
import subprocess
import time
from pathlib import Path

import yaml

from tests.sandbox.plane import ControlPlane
from tests.sandbox.running import BIN, environment
from tests.sandbox.shop import empty
from tests.sandbox.staging import Stage, name_of, template
from tests.sandbox.tools import program
from tests.sandbox.workloads import fail_pull, kubelet, make_crash, make_ready

# The others only ever time out on a fault, and their default is 5 minutes or none.
_TIMEOUT, _PATIENCE = "90s", "1m"
_START = 2


def _after_starting(report):
    def slowly(api, pod):
        time.sleep(_START)
        report(api, pod)

    return slowly


_ROLLOUTS = {"good": make_ready, "bad image": fail_pull, "crash loop": make_crash}


def time_to_a_verdict(rounds):
    with ControlPlane() as plane:
        chart, node = plane.folder / "chart", Stage(plane.api).node()
        _write_chart(chart, name_of(node))
        helm = f"{program('helm')} install shop {chart}"
        kubectl, manifest = program("kubectl"), chart / "templates/web.yaml"
        tools = {
            "kstale wait": f"{kubectl} apply -f {manifest} && {BIN}/kstale wait -f {manifest} "
            f"--timeout={_TIMEOUT} --patience={_PATIENCE}",
            "kubectl rollout status": f"{kubectl} apply -f {manifest} && "
            f"{kubectl} rollout status deploy/web --timeout={_TIMEOUT}",
            "helm --wait": f"{helm} --wait --timeout={_TIMEOUT}",
        }
        for rollout, report in _ROLLOUTS.items():
            print(f"\n{rollout}:")
            for tool, script in tools.items():
                runs = [
                    _run(plane, script, report) for _ in range(rounds if rollout == "good" else 1)
                ]
                seconds, code = statistics.median(each[0] for each in runs), runs[0][1]
                print(f"{tool:<26}{seconds:7.2f} s  exit {code}", flush=True)


def _run(plane, script, report):
    stage = Stage(plane.api)
    env = environment(plane.folder, plane.write_kubeconfig(stage.name, namespace=stage.name))
    with kubelet(stage, _after_starting(report)):
        started = time.perf_counter()
        done = subprocess.run(["bash", "-c", script], env=env, capture_output=True)
        took = time.perf_counter() - started
    empty(stage)
    return took, done.returncode


def _write_chart(chart: Path, node_name):
    spec = {
        "selector": {"matchLabels": {"app": "web"}},
        "template": template("web", nodeName=node_name),
    }
    web = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("apiVersion: v2\nname: shop\nversion: 1.0.0\n")
    (chart / "templates/web.yaml").write_text(yaml.safe_dump(web))
