"""The rule for a CronJob's list of active Jobs. See upstream's cleanupFinishedJobs.

Under `concurrencyPolicy: Forbid`, a Job that stays on that list stops every later run.
"""

from collections.abc import Iterator

from kstale.controllers.progress.comparison import Comparison, Disagreement, Duty, Lookup
from kstale.controllers.progress.inventory import Inventory
from kstale.controllers.progress.rules import counting
from kstale.model.decoding import Shape
from kstale.model.objects import Identity
from kstale.model.pod_shapes import Metadata, Publisher, Workload
from kstale.model.resources import CRON_JOBS, JOBS
from kstale.model.support.clock import parse_time

ACTIVE_JOBS = Duty("cronjob", CRON_JOBS, JOBS)


class _Status(Shape, frozen=True):
    active: tuple[Identity, ...] = ()


class _CronJob(Publisher, frozen=True):
    status: _Status = _Status()


def active_jobs(inventory: Inventory) -> Iterator[Comparison]:
    busy = [
        cron_job
        for cron_job in inventory.all(CRON_JOBS, _CronJob)
        if cron_job.status.active and not cron_job.metadata.deletion_timestamp
    ]
    if not busy:
        return
    jobs = {
        (job.metadata.namespace, job.metadata.name): job for job in inventory.all(JOBS, Workload)
    }
    for cron_job in busy:
        owner, names = cron_job.metadata, tuple(job.name for job in cron_job.status.active)
        is_whole = not inventory.view.is_partial(JOBS, owner.namespace)
        known = [name for name in names if is_whole or (owner.namespace, name) in jobs]
        if not known:
            continue
        wrong = (_misstated(owner, name, jobs.get((owner.namespace, name))) for name in known)
        first = next(filter(None, wrong), None)
        yield Comparison(ACTIVE_JOBS, owner, names, first, owner.status_written)


def _misstated(cron_job: Metadata, name: str, job: Workload | None) -> Disagreement | None:
    fate, since = "is gone", None
    if job is not None:
        ends = [job.status.condition(kind) for kind in ("Complete", "Failed")]
        end = next((end for end in ends if end is not None and end.status == "True"), None)
        owner = job.metadata.owner
        # The controller looks for the end of only those Jobs that it still owns.
        if end is None or owner is None or owner.uid != cron_job.uid:
            return None
        fate, since = "has ended", parse_time(end.last_transition_time)
    return Disagreement(
        f"lists job/{name} as active, but it {fate}",
        since,
        counting.status_field(CRON_JOBS, cron_job, "active[*].name"),
        Lookup(("get", f"job/{name}"), cron_job.namespace),
    )
