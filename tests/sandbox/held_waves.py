"""A delete that waits in its first wave for as long as a test likes."""

import contextlib

import yaml

from tests.sandbox.staging import name_of


def hold_first_wave(stage, installed):
    """A Widget that needs a Secret of its namespace, so that it has to go before that."""
    stage.make("v1", "Secret", "login")
    spec = {"secretRef": {"name": "login"}}
    return stage.custom(installed.definition, "first", finalizers=[installed.key], spec=spec)


def finalize(api, body):
    api.patch(body, {"metadata": {"finalizers": None}})


def manifest_of(path, *bodies):
    def entry(body):
        metadata = {"name": name_of(body), "namespace": body["metadata"].get("namespace")}
        return {"apiVersion": body["apiVersion"], "kind": body["kind"], "metadata": metadata}

    path.write_text(yaml.safe_dump_all(map(entry, bodies)))
    return path


@contextlib.contextmanager
def during_first_wave(api, widget):
    api.wait_deleting(widget)
    yield
    finalize(api, widget)
