"""Workloads and what stands before them, with their Pods' statuses written as a kubelet would."""

import contextlib
import time
from email.utils import formatdate

from tests.sandbox.api import ApiFailure, path_of
from tests.sandbox.api_server import NOT_UP
from tests.sandbox.processes import eventually, repeating
from tests.sandbox.servers import ApiProxy
from tests.sandbox.staging import CONTAINERS, name_of, template, timestamp, uid_of

RUNNING = {"running": {}}
BACKING_OFF = {"waiting": {"reason": "CrashLoopBackOff"}}


def workload(stage, name, kind="Deployment", replicas=1, container=None, fields=None, **pod):
    """`fields` go beside the spec, or with the key `spec` into it. The others are the Pod's."""
    fields = dict(fields or {})
    pod["containers"] = [CONTAINERS[0] | (container or {})]
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template(name, **pod)}
    spec |= ({} if kind == "DaemonSet" else {"replicas": replicas}) | fields.pop("spec", {})
    return stage.make("apps/v1", kind, name, spec=spec, **fields)


def job_spec(name, spec=None, **pod):
    return {"template": template(name, restartPolicy="Never", **pod)} | (spec or {})


def cron_job(stage, name, schedule, pod=None, **spec):
    spec |= {"schedule": schedule, "jobTemplate": {"spec": job_spec(name, **(pod or {}))}}
    return stage.make("batch/v1", "CronJob", name, spec=spec)


def service(stage, name, app=None, target=8080, **spec):
    spec = {"selector": {"app": app or name}} | spec
    spec["ports"] = [{"name": "web", "port": 80, "targetPort": target}]
    return stage.make("v1", "Service", name, spec=spec)


def ingress(stage, name, backend, port=80, **spec):
    target = {"service": {"name": backend, "port": {"number": port}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": target}]
    spec["rules"] = [{"http": {"paths": paths}}]
    return stage.make("networking.k8s.io/v1", "Ingress", name, spec=spec)


def budget(stage, name, app=None, **spec):
    spec["selector"] = {"matchLabels": {"app": app or name}}
    return stage.make("policy/v1", "PodDisruptionBudget", name, spec=spec)


def autoscaler(stage, name, least=1):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": 9}
    return stage.make("autoscaling/v2", "HorizontalPodAutoscaler", name, spec=spec)


def pods_in(api, namespace, selector=""):
    path = f"/api/v1/namespaces/{namespace}/pods?labelSelector={selector}"
    return [{"apiVersion": "v1", "kind": "Pod"} | pod for pod in api.call("GET", path)["items"]]


def pods_of(stage, name, count=1, placed=True):
    def listed():
        found = pods_in(stage.api, stage.name, f"app={name}")
        complete = len(found) == count and all("nodeName" in p["spec"] or not placed for p in found)
        return complete and found

    return eventually(listed, f"the Pods of {name}")


def bind(api, pod, node):
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name_of(pod)}}
    target = {"kind": "Node", "name": name_of(node)}
    api.call("POST", f"{path_of(pod)}/binding", binding | {"target": target})


def container_status(name="main", **fields):
    known = {"name": name, "image": CONTAINERS[0]["image"], "imageID": "", "restartCount": 0}
    return known | {"ready": False} | fields


def ended(code, ago=0, reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": timestamp(ago)}}


def report_container(api, pod, phase="Pending", **fields):
    unready = [{"type": "Ready", "status": "False", "lastTransitionTime": timestamp()}]
    api.set_status(
        pod, phase=phase, conditions=unready, containerStatuses=[container_status(**fields)]
    )


def make_ready(api, pod):
    api.set_status(pod, phase="Running", conditions=[{"type": "Ready", "status": "True"}])


def make_crash(api, pod, restarts=5):
    report_container(
        api, pod, "Running", state=BACKING_OFF, lastState=ended(1), restartCount=restarts
    )


def make_fail(api, pod):
    state = {"terminated": {"exitCode": 1, "reason": "Error"}}
    api.set_status(pod, phase="Failed", containerStatuses=[container_status(state=state)])


def fail_pull(api, pod, answer="not found"):
    image = pod["spec"]["containers"][0]["image"]
    waiting = {"reason": "ErrImagePull", "message": f'failed to pull "{image}": {answer}'}
    report_container(api, pod, image=image, state={"waiting": waiting})


def running(stage, name, node, replicas=1, **more):
    """A workload whose Pods are ready on this Node, and which has counted them."""
    made = workload(stage, name, replicas=replicas, nodeName=name_of(node), **more)
    for pod in pods_of(stage, name, replicas):
        make_ready(stage.api, pod)
    has_status(stage.api, made, lambda status: status.get("availableReplicas") == replicas)
    return made


def kubelet(stage, report=make_ready):
    """Reports on each new Pod of the namespace once, as soon as it is there."""
    seen = set()

    def tend():
        for pod in pods_in(stage.api, stage.name):
            if "deletionTimestamp" in pod["metadata"]:
                stage.api.delete(pod, gracePeriodSeconds=0)
            elif uid_of(pod) not in seen:
                report(stage.api, pod)
                seen.add(uid_of(pod))

    return repeating(tend, 0.05, NOT_UP)


def has_status(api, body, wanted):
    what = f"the status of {path_of(body)}"
    eventually(lambda: wanted(api.get(body).get("status") or {}), what, ignoring=ApiFailure)


@contextlib.contextmanager
def later(plane, seconds):
    """The flags with which the server's clock seems this far ahead. The objects are real."""

    def ahead(exchange):
        exchange.date_time_string = lambda: formatdate(time.time() + seconds, usegmt=True)

    with ApiProxy(plane, ahead) as proxy:
        yield "-s", proxy.url
