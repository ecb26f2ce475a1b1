"""The objects whose latest spec nobody has acted on, a whole type at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kstale.cluster.view import View
from kstale.cluster.wide_reads import read_widely
from kstale.controllers.attention import attention_to, pause_of_changes
from kstale.controllers.controller import Controller, ControllerState
from kstale.controllers.finder import ControllerFinder, third_party_keys
from kstale.links.webhooks import extension_groups
from kstale.model.documents import Document
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.resources import DAEMON_SETS, DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS, Resource
from kstale.model.statuses import observed_generation
from kstale.model.summaries import Summary

WORKLOADS = (DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS, DAEMON_SETS)
"""The built-in types that record the generation as soon as their controller sees it."""
TIME_TO_ANSWER = 5


@dataclass(frozen=True)
class Unseen:
    object: Object
    generation: int
    generations_behind: int
    since: float
    """When its spec was last written."""
    controller: Controller


def custom_types(view: View) -> list[Resource]:
    """Those of CRDs. The types of another server behind an APIService need no controller."""
    custom = [each for each in view.resources.preferred if each.stored and not each.built_in]
    extensions = extension_groups(view) if custom else set()
    return [each for each in custom if each.group not in extensions]


def reports_generations(view: View, resource: Resource) -> bool:
    """An empty status means that nobody has acted only if others of its type have one."""
    if resource.built_in or not resource.status_subresource:
        return resource in WORKLOADS
    others, _ = read_widely(view.with_own_gaps(), resource, Summary)
    return any(observed_generation(resource, each.status) for each in others)


def unseen_specs(
    view: View, finder: ControllerFinder, resource: Resource, namespace: str | None = None
) -> list[Unseen]:
    """Less what is paused, and what its controller is failing or busy on. `view` gets the gaps."""
    listed = view.bodies(resource, Summary, namespace)
    summaries, found = [] if isinstance(listed, Gap) else listed, []
    others_report = not resource.built_in and any(
        observed_generation(resource, each.status) for each in summaries
    )
    for summary in summaries:
        generation = summary.metadata.generation
        target = summary.as_object(resource)
        # An empty status can also be that of an object which another controller is meant for.
        untouched = summary.is_untouched and others_report and finder.of_object(target).is_broken
        if not (untouched or summary.has_not_seen(resource, generation)):
            continue
        document = view.body(resource, Document, target.namespace, target.name)
        if not isinstance(document, Document):
            continue
        if pause_of_changes(view, target, document) is not None:
            continue
        attention = attention_to(finder, target, document)
        if attention.response is None:
            behind = generation - (observed_generation(resource, summary.status) or 0)
            found.append(Unseen(target, generation, behind, attention.since, attention.controller))
    return found


def controller_of_type(
    view: View, finder: ControllerFinder, resource: Resource, *, finds_outsiders: bool = True
) -> Controller:
    """A write outweighs a lapsed Lease or an unready Pod only until work is left undone."""
    controller = finder.of_type(resource, finds_outsiders=finds_outsiders)
    latest = view.now() - TIME_TO_ANSWER
    if controller.last_sign is None or controller.last_sign >= latest:
        return controller
    view = view.with_own_gaps()
    unseen = unseen_specs(view, finder, resource) if resource.status_subresource else []
    unseen = [each for each in unseen if each.controller.object == controller.object]
    overdue = [each.controller for each in unseen if each.since < latest]
    for each in (*overdue, *_holding_deletions(view, finder, resource, latest)):
        if each.has_stopped and each.object == controller.object:
            return each
    # It wrote after these changes began to wait. It has died since, or it leaves them alone.
    for change in unseen:
        if change.since < latest or change.generations_behind > 1:
            doubt = f"{controller.evidence[0]}; since then it has left {change.object} waiting"
            evidence = (doubt, *controller.evidence[1:])
            return replace(
                controller, state=ControllerState.UNKNOWN, evidence=evidence, may_be_running=True
            )
    return controller


def _holding_deletions(
    view: View, finder: ControllerFinder, resource: Resource, latest: float
) -> Iterator[Controller]:
    listed = view.objects(resource)
    for each in () if isinstance(listed, Gap) else listed:
        if each.deleted is not None and each.deleted < latest:
            yield from (finder.of_finalizer(each, key) for key in third_party_keys(each))
