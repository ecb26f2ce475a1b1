"""Whether a status trails its spec because nobody is acting, or for a reason that is no fault."""

from dataclasses import dataclass

from kstale.cluster.view import View
from kstale.controllers.activity import kopf_handlers, spec_written
from kstale.controllers.controller import Controller, ControllerState
from kstale.controllers.finder import ControllerFinder
from kstale.controllers.names import is_under, product_domain
from kstale.controllers.pauses import Pause, find_pause
from kstale.controllers.quotes import handler_errors
from kstale.model.documents import Document, loosely
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.statuses import (
    Signal,
    condition_named,
    observed_generation,
    read_status,
)

# Writes are dated to the second.
_ROUNDING = 1
_DEEPEST_OWNER = 5


@dataclass(frozen=True)
class Attention:
    since: float
    """When the spec was last written."""
    controller: Controller
    response: Signal | None
    """FAILED or BUSY, if the controller is at work on the object all the same."""
    is_old_news: bool = False
    """The failure predates the spec, and nothing shows that the controller has tried again."""


def attention_to(finder: ControllerFinder, target: Object, document: Document) -> Attention:
    """For an object whose status does not show its latest spec."""
    since, status = spec_written(target, document), loosely(document.status)
    signs = finder.activity.signs_after(target, document, since)
    later = [sign for sign in signs if sign.time >= since + _ROUNDING]
    controller = finder.of_object(target, later, since if status else None)
    if controller.is_broken:
        return Attention(since, controller, None)
    if target.resource.built_in:
        # These fail before they record the generation.
        refused = condition_named(status, "Progressing").get("reason") == "ReplicaSetCreateError"
        refused |= finder.activity.was_refused_since(target, since)
        return Attention(since, controller, Signal.FAILED if refused else None)

    in_progress = any(isinstance(state, dict) for state in kopf_handlers(document).values())
    if in_progress and controller.state is ControllerState.RUNNING:
        failing = bool(handler_errors(document))
        return Attention(since, controller, Signal.FAILED if failing else Signal.BUSY)
    signal = read_status(status, observed_generation(target.resource, status) or 0).signal
    # A retry that fails as the last one did writes nothing, so an old failure may be a current one.
    retrying = signal is Signal.FAILED and controller.state is ControllerState.RUNNING
    if retrying or (signs and signal in (Signal.FAILED, Signal.UNREADY)):
        return Attention(since, controller, Signal.FAILED, is_old_news=not signs)
    complains = any(
        event.type != "Normal" and event.time in {sign.time for sign in later}
        for event in finder.activity.events(target)
    )
    if later or (signs and signal is Signal.BUSY):
        return Attention(since, controller, Signal.FAILED if complains else Signal.BUSY)
    return Attention(since, controller, None)


def pause_of_changes(view: View, target: Object, document: Document) -> Pause | Gap | None:
    """Its own, or that of an owner from the same product. Built-in controllers heed no marker."""
    if target.resource.built_in:
        return None
    product = product_domain(target.resource.group) or target.resource.group
    for _ in range(_DEEPEST_OWNER):
        pause = find_pause(view, target.resource, document, of_deletion=False)
        reference = next((each for each in target.owners if each.controller), None)
        if pause is not None or reference is None:
            return pause
        kind = view.resources.of_kind(reference.api_version, reference.kind)
        if kind is None or not is_under(kind.group, product):
            return None
        owner = view.object(kind, target.namespace, reference.name)
        if not isinstance(owner, Object):
            return owner if isinstance(owner, Gap) else None
        body = view.body(kind, Document, owner.namespace, owner.name)
        if not isinstance(body, Document):
            return body if isinstance(body, Gap) else None
        target, document = owner, body
    return None
