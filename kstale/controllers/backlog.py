"""The objects whose latest spec nobody has acted on, a whole type at a time."""

from dataclasses import dataclass

from kstale.cluster.view import View
from kstale.cluster.wide_reads import read_widely
from kstale.controllers.attention import attention_to, pause_of_changes
from kstale.controllers.controller import Controller, ControllerState
from kstale.controllers.finder import ControllerFinder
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
            found.append(Unseen(target, generation, attention.since, attention.controller))
    return found


def controller_of_type(
    view: View, finder: ControllerFinder, resource: Resource, *, finds_outsiders: bool = True
) -> Controller:
    """A write outweighs a lapsed Lease or an unready Pod only until a change goes unanswered."""
    controller = finder.of_type(resource, finds_outsiders=finds_outsiders)
    if controller.last_sign is None or not resource.status_subresource:
        return controller
    latest = view.now() - TIME_TO_ANSWER
    for each in unseen_specs(view.with_own_gaps(), finder, resource):
        stopped = each.controller.state in (ControllerState.DOWN, ControllerState.LEADERLESS)
        is_the_same = each.controller.object == controller.object
        if stopped and is_the_same and controller.last_sign <= each.since < latest:
            return each.controller
    return controller
