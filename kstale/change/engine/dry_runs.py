"""Server-side dry runs, which change nothing."""

from collections.abc import Sequence

from kstale.change.engine import attempts, requests
from kstale.change.engine.attempts import watch_for_outage
from kstale.change.engine.plan import Step, StepId
from kstale.cluster.connection import Cluster
from kstale.cluster.outages import GAVE_UP
from kstale.diagnose.causes.live import DryRun
from kstale.model.failures import Rejection, RequestError
from kstale.model.objects import Object
from kstale.model.support.parallel import as_finished, in_parallel


def rehearse_steps(cluster: Cluster, steps: Sequence[Step]) -> dict[StepId, Rejection]:
    """Try each step as a dry run, and return the rejections."""
    outages = watch_for_outage(cluster)

    def rehearse(step: Step) -> Rejection | None:
        if outages.is_down:
            return Rejection("Skipped", GAVE_UP, answered=False)
        rejection = attempts.rehearse(cluster, step).rejection
        outages.record(rejection.reason if rejection else None)
        return rejection

    return {step.id: found for step, found in as_finished(rehearse, steps) if found}


def removal_dry_run(cluster: Cluster) -> DryRun:
    """Return a function that asks whether objects' finalizers could be removed."""
    outages = watch_for_outage(cluster)

    def ask(target: Object) -> Rejection | None:
        if outages.is_down:
            return None
        try:
            requests.remove_finalizers(cluster.client, target, target.finalizers, dry_run=True)
        except RequestError as error:
            outages.record(error.reason)
            return Rejection.of(error)
        outages.record(None)
        return None

    return lambda objects: in_parallel(ask, objects)
