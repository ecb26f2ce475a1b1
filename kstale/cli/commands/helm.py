"""Helm commands to suggest, aimed at the same cluster."""

from typing import Any

from kstale.cli.invocation import Invocation
from kstale.model.support.commands import join

_HELM_FLAGS = {
    "kubeconfig": "--kubeconfig",
    "context": "--kube-context",
    "server": "--kube-apiserver",
    "as_user": "--kube-as-user",
    "as_groups": "--kube-as-group",
}


def helm_command(invocation: Invocation, verb: str, release: str) -> str:
    flags, cluster = invocation.flags, invocation.cluster
    words = ["helm", verb, release, "-n", cluster.namespace]
    given: dict[str, Any] = flags | {
        "context": cluster.context.name,
        "server": flags["server"] and cluster.context.server,
    }
    for name, flag in _HELM_FLAGS.items():
        values = given[name] if isinstance(given[name], list) else [given[name]]
        words += [word for value in values if value for word in (flag, value)]
    return join(*words)
