"""Reading the last lines of a container's log."""

from kstale.client.client import Query
from kstale.client.transport import MIB
from kstale.cluster.connection import Cluster
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap
from kstale.model.objects import Ref
from kstale.model.resources import PODS
from kstale.model.support.durations import parse_time

_LINES = 2000
_MOST_BYTES = 16 * MIB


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
