"""Sending the delete, and following the cascade to its end."""

from collections.abc import Sequence

from kstale.deletion.cascade import policy_in_force
from kstale.deletion.collector import Fate, Policy
from kstale.deletion.preview import DeleteReport
from kstale.finalizers.diagnosing import explain_remaining
from kstale.kube import writing
from kstale.kube.cluster import Cluster
from kstale.kube.errors import ApiError, RequestError
from kstale.kube.fetching import read_again
from kstale.kube.following import wait_until_gone
from kstale.kube.objects import Object
from kstale.support.errors import Health, RefusedError
from kstale.support.wording import listing


def refuse_policy_change(targets: Sequence[Object]) -> None:
    """A second DELETE replaces the first one's policy, and can destroy what was to be orphaned."""
    for target in targets:
        if policy := policy_in_force(target):
            raise RefusedError(
                f"{target} already has the policy {policy} in force, which this delete would "
                f"replace. Pass --cascade={policy} to keep it, or another --cascade to change it."
            )


def dry_run(cluster: Cluster, report: DeleteReport) -> Health:
    unanswered = False
    for target in report.targets:
        try:
            writing.delete(cluster.client, target, report.cascade.title(), dry_run=True)
        except RequestError as error:
            refused = isinstance(error, ApiError) and (
                error.code not in (429, 500, 502, 503, 504) or "webhook" in error.message
            )
            unanswered = unanswered or not refused
            report.result = "refused" if refused else "failed"
            verb = "was refused" if refused else "failed"
            report.errors.append(f"The dry run for {target} {verb}: {error}")
    return Health.of(problem=bool(report.errors) and not unanswered, unknown=unanswered)


def send(cluster: Cluster, report: DeleteReport, *, policy_given: bool) -> Health:
    """Stops at the first failure, as the preview no longer holds for the rest."""
    if not policy_given:
        # Someone may have started a delete while the prompt was open.
        refuse_policy_change(
            list(filter(None, (read_again(cluster.client, t) for t in report.targets)))
        )
    for position, target in enumerate(report.targets):
        health, problem = _send_one(cluster, target, report.cascade)
        if problem:
            report.result = "failed"
            report.errors.append(problem)
            if position:
                report.errors.append(
                    f"The delete of {listing(map(str, report.targets[:position]))} goes on."
                )
            return health
    report.result = "requested"
    return Health.OK


def _send_one(cluster: Cluster, target: Object, policy: Policy) -> tuple[Health, str | None]:
    try:
        writing.delete(cluster.client, target, policy.title())
        return Health.OK, None
    except RequestError as error:
        failure = error
    if isinstance(failure, ApiError) and failure.code == 409 and "UID" in failure.message:
        return (
            Health.PROBLEM,
            f"{target} was replaced after the preview; the new one was not deleted.",
        )
    # The reply may have been lost after the server had acted, so look instead of sending again.
    try:
        now = read_again(cluster.client, target)
    except RequestError:
        return Health.UNKNOWN, f"Cannot tell whether {target} was deleted: {failure}"
    if now is None or (
        now.deleting
        and (not target.deleting or (policy_in_force(now) or Policy.BACKGROUND) is policy)
    ):
        return Health.OK, None
    return Health.PROBLEM, f"{target} was not deleted: {failure}"


def follow(cluster: Cluster, report: DeleteReport, timeout: float) -> Health:
    doomed = [item for item in report.items if item.eventually is Fate.DELETED]
    targets = {target.uid for target in report.targets}
    # An uncertain object that is still untouched when the rest has gone is one that was spared.
    optional = {i.object.uid for i in doomed if not i.certain and i.object.uid not in targets}
    left, gaps = wait_until_gone(cluster, [item.object for item in doomed], timeout, optional)
    report.gaps += [gap for gap in gaps if gap not in report.gaps]
    if not left:
        report.result = "deleted"
        return Health.OK
    report.result = "timeout"
    report.remaining = explain_remaining(cluster, left)
    return Health.UNKNOWN if gaps and not report.remaining else Health.PROBLEM
