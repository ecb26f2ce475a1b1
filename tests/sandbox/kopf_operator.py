"""A kopf operator for the type Widget, which behaves like the one in manager/."""

import os
import time
from pathlib import Path

import kopf
import urllib3
import yaml

WIDGETS = (os.environ["GROUP"], "v1", "widgets")
STORE = Path(os.environ["STORE"])


@kopf.on.login()
def login(**arguments):
    return kopf.login_with_kubeconfig(**arguments)


@kopf.on.startup()
def configure(settings, **_):
    settings.scanning.disabled = True


@kopf.on.event(*WIDGETS)
def provision(uid, meta, **_):
    if not meta.get("finalizers") and not meta.get("deletionTimestamp"):
        (STORE / uid).touch()


def is_sized(spec, **_):
    return "size" in spec


@kopf.on.create(*WIDGETS, when=is_sized)
@kopf.on.update(*WIDGETS, when=is_sized)
def resize(spec, meta, annotations, patch, **_):
    if spec["size"] < 0:
        raise kopf.TemporaryError("the size must not be negative", delay=2)
    if "cluster.x-k8s.io/paused" in annotations:
        raise kopf.TemporaryError("waiting", delay=1)
    patch.status["observedGeneration"] = meta["generation"]


@kopf.on.delete(*WIDGETS)
def clean_up(spec, annotations, namespace, uid, **_):
    if "cluster.x-k8s.io/paused" in annotations:
        raise kopf.TemporaryError("waiting", delay=1)
    if spec.get("protected"):
        raise kopf.TemporaryError("deletion protection is enabled", delay=2)
    if "secretRef" in spec:
        time.sleep(2)  # A call to the outside takes a while.
        if not can_read(f"/api/v1/namespaces/{namespace}/secrets/{spec['secretRef']['name']}"):
            raise kopf.TemporaryError("its credentials are gone", delay=2)
    (STORE / uid).unlink(missing_ok=True)


def can_read(path):
    config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    pool = urllib3.PoolManager(ca_certs=cluster["certificate-authority"])
    headers = {"Authorization": f"Bearer {user['token']}"}
    return pool.request("GET", cluster["server"] + path, headers=headers).status == 200
