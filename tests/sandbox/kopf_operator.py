"""A kopf operator for the type Widget, which behaves like the one in manager/."""

import os

import kopf

WIDGETS = (os.environ["GROUP"], "v1", "widgets")


@kopf.on.login()
def login(**arguments):
    return kopf.login_with_kubeconfig(**arguments)


@kopf.on.startup()
def configure(settings, **_):
    settings.scanning.disabled = True


@kopf.on.delete(*WIDGETS)
def clean_up(spec, annotations, **_):
    if "cluster.x-k8s.io/paused" in annotations:
        raise kopf.TemporaryError("waiting", delay=1)
    if spec.get("protected"):
        raise kopf.TemporaryError("deletion protection is enabled", delay=2)
