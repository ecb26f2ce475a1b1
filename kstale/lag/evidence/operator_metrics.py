"""Reading the work queues of an operator that is in doubt, without being told where they are.

They tell a worker that hangs from one that gets no events. Anyone who can create a Deployment can
be taken for an operator, so no credentials are ever sent to it.
"""

import logging

from kstale.cluster.connection import Cluster, is_allowed
from kstale.cluster.metrics import samples
from kstale.cluster.metrics.addresses import Authentication
from kstale.cluster.metrics.pods import PodSource
from kstale.cluster.metrics.scrapes import Scrape
from kstale.controllers.stalls import Queues
from kstale.model.controllers import Controller
from kstale.model.failures import RequestError
from kstale.model.resources import PODS
from kstale.model.rights import Right
from kstale.model.support.parallel import as_finished

_log = logging.getLogger(__name__)
# The metrics only add detail, so a Pod that is frozen must not hold up the answer.
_LONGEST_SCRAPE = 4.0


def find_queues(cluster: Cluster, operator: Controller) -> Queues | None:
    """Scrape an operator through a port-forward. Return None if that is not possible."""
    if operator.workload is None:
        return None
    ref = operator.workload.ref
    if not is_allowed(cluster, Right("create", PODS, ref.namespace, subresource="portforward")):
        _log.debug("metrics of %s: you may not port-forward there", ref)
        return None
    name = f"{ref.namespace}/{ref.kind.lower()}/{ref.name}"
    source = PodSource(cluster, name, Authentication(), tells_the_user=False)
    try:
        ((_, scrapes),) = as_finished(PodSource.read, [source], timeout=_LONGEST_SCRAPE)
    except (RequestError, TimeoutError) as error:
        _log.debug("metrics of %s: %s", ref, str(error) or "no answer")
        return None
    return queues_in(scrapes[0])


def queues_in(scrape: Scrape) -> Queues | None:
    """Sum up a process's work queues. Return None if it has none, or is only a standby."""
    if scrape.leader is False or not (scrape.queue_depths or scrape.longest_running):
        return None
    return Queues(
        waiting=sum(scrape.queue_depths.values()),
        longest_running=max(scrape.longest_running.values(), default=0),
        waits_for_its_writes=any(name == samples.CONSISTENT_READS for name, _ in scrape.totals),
    )
