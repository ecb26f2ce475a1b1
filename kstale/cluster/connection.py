"""The connection to a live cluster, and the requests that are neither a get nor a list.

Most code needs only the Views that it creates. Code that measures or writes also uses its client.
"""

import functools
from collections.abc import Callable

from msgspec import Struct

from kstale.client import kubeconfig
from kstale.client.client import Client, Query
from kstale.client.transport import MIB, RequestLog
from kstale.cluster.live import LiveReader
from kstale.cluster.view import View
from kstale.model.connection_options import ConnectionOptions
from kstale.model.decoding import Shape, decode_json
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap
from kstale.model.objects import Ref
from kstale.model.resources import PODS, Resources
from kstale.model.rights import Right
from kstale.model.support.clock import parse_time
from kstale.model.support.commands import Commands

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


_LINES = 2000
_MOST_BYTES = 16 * MIB


def _ignore(_message: str) -> None:
    pass


class Feedback(Struct, frozen=True):
    progress: Callable[[str], None] = _ignore
    notice: Callable[[str], None] = _ignore
    trace: RequestLog | None = None


class Cluster:
    def __init__(self, options: ConnectionOptions, feedback: Feedback, program: str) -> None:
        self.context = kubeconfig.choose_context(options)
        self.namespace = self.context.namespace
        self.client = Client(self.context, options, feedback.trace)
        self.reader = LiveReader(self.client)
        self.feedback = feedback
        flags, is_typed = options.public_flags(self.context.name), bool(options.namespace)
        self.commands = Commands(program, flags, self.namespace, is_namespace_typed=is_typed)

    @property
    def resources(self) -> Resources:
        return self.reader.resources()

    def now(self) -> float:
        return self.reader.now()

    def view(self) -> View:
        """Return a new View, with nothing cached."""
        return View(self.reader, self.commands, self.feedback.progress)


def names_in_kubeconfig(options: ConnectionOptions, section: str) -> list[str]:
    """Return the names of the kubeconfig's `contexts`, `clusters` or `users`."""
    return list(getattr(kubeconfig.load_kubeconfig(options.kubeconfig), section))


# Asking the server what the user may do, so that kstale suggests no forbidden command.


class _Status(Shape, frozen=True):
    allowed: bool = False


class _Review(Shape, frozen=True):
    status: _Status = _Status()


def is_allowed(cluster: Cluster, right: Right) -> bool | None:
    """Tell whether the user has a right, by a SelfSubjectAccessReview. None if the review fails.

    Although it is a POST, the server stores nothing.
    """
    verb, resource, namespace, name, subresource = right
    attributes = {"verb": verb, "group": resource.group, "resource": resource.plural}
    attributes |= {"namespace": namespace or "", "name": name, "subresource": subresource}
    body = {"spec": {"resourceAttributes": attributes}}
    try:
        answer = cluster.client.request("POST", _REVIEWS, {"dryRun": "All"}, body=body)
        return decode_json(answer, _Review).status.allowed
    except RequestError:
        return None


def refusals_by(cluster: Cluster) -> Callable[[Right], bool]:
    """Return a test of whether the server denies the user a right. It asks once for each."""
    return functools.cache(lambda right: is_allowed(cluster, right) is False)


# Reading the last lines of a container's log.


def read_log(
    cluster: Cluster, pod: Ref, container: str, *, previous: bool = False
) -> list[tuple[float | None, str]] | Gap:
    query: Query = {
        "container": container,
        "tailLines": _LINES,
        "previous": "true" if previous else None,
        "timestamps": "true",
        "limitBytes": _MOST_BYTES,
    }
    path = f"{PODS.path(pod.namespace, pod.name)}/log"
    try:
        text = cluster.client.request("GET", path, query, accept="*/*").decode(errors="replace")
    except RequestError as error:
        return error.gap("pods/log", pod.namespace)
    stamped = (line.partition(" ") for line in text.splitlines())
    return [(parse_time(time), line) for time, _, line in stamped]
