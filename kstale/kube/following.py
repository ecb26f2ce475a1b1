"""Waiting for objects to go, by UID, at the cost of one request a type and round."""

import time
from collections.abc import Collection, Sequence

from kstale.kube.cluster import Cluster
from kstale.kube.errors import ApiError, Gap, RequestError
from kstale.kube.fetching import list_objects, read_again
from kstale.kube.objects import Object, by_type
from kstale.support.parallel import in_parallel

_FEW = 4


def wait_until_gone(
    cluster: Cluster, objects: Sequence[Object], timeout: float, optional: Collection[str] = ()
) -> tuple[list[Object], list[Gap]]:
    """What is left, as last seen. Optional UIDs are waited for only while they are deleting."""
    started, left, quiet_rounds = time.monotonic(), list(objects), 0
    while True:
        answers = in_parallel(lambda members: _still_there(cluster, members), by_type(left))
        left = [each for members, _ in answers for each in members]
        awaited = [each for each in left if each.deleting or each.uid not in optional]
        quiet_rounds = 0 if awaited else quiet_rounds + 1
        waited = time.monotonic() - started
        if not left or quiet_rounds > 3 or waited >= timeout:
            return awaited, [gap for _, gap in answers if gap and awaited]
        gone = f"{len(objects) - len(left):,} of {len(objects):,} gone"
        cluster.feedback.progress(f"{gone}; waiting for {(awaited or left)[0]}")
        time.sleep(min(0.1 + waited / 5, 2, timeout - waited))


def _still_there(cluster: Cluster, members: list[Object]) -> tuple[list[Object], Gap | None]:
    resource, namespaces = members[0].resource, {each.namespace for each in members}
    namespace = members[0].namespace if len(namespaces) == 1 else None
    try:
        if len(members) <= _FEW:
            return list(filter(None, (read_again(cluster.client, each) for each in members))), None
        uids = {each.uid for each in members}
        return [o for o in list_objects(cluster.client, resource, namespace) if o.uid in uids], None
    except RequestError as error:
        if isinstance(error, ApiError) and error.code == 404:
            return [], None  # The type itself is gone.
        return members, error.gap(resource.name, namespace)
