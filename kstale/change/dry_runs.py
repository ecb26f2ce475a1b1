"""Server-side dry runs, which change nothing."""

from collections.abc import Sequence

from kstale.causes.admission import DryRun
from kstale.change import attempts, requests
from kstale.change.plan import Step, StepId
from kstale.cluster.connection import Cluster
from kstale.cluster.outages import GAVE_UP, OutageCounter
from kstale.model.failures import Rejection, RequestError
from kstale.model.objects import Object
from kstale.support.parallel import as_finished, in_parallel

# Requests run side by side, so a dead server costs one round of time-outs.
GIVE_UP_AFTER = 4


def rehearse_steps(cluster: Cluster, steps: Sequence[Step]) -> dict[StepId, Rejection]:
    outages = OutageCounter(GIVE_UP_AFTER)

    def rehearse(step: Step) -> Rejection | None:
        if outages.is_down:
            return Rejection("Skipped", GAVE_UP, answered=False)
        rejection = attempts.rehearse(cluster, step).rejection
        outages.record(rejection.reason if rejection else None)
        return rejection

    return {step.id: found for step, found in as_finished(rehearse, steps) if found}


def removal_dry_run(cluster: Cluster) -> DryRun:
    """For a diagnosis: would the server let an object's finalizers be removed?"""
    outages = OutageCounter(GIVE_UP_AFTER)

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
