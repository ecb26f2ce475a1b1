"""The rule for every type that has none of its own, which is mostly custom resources.

It asks in turn: is it paused, has its controller seen the spec, what does its status say, and is
all well with what it owns?
"""

import json

from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.controllers import finder
from kstale.controllers.progress import pauses, specs
from kstale.controllers.progress.readiness import read_status
from kstale.diagnose.causes.quotes import quote_reading
from kstale.diagnose.why.case import Assessment, Case, unreadable, worst_of
from kstale.diagnose.why.faults import children, runs, unanswered, unseen, working
from kstale.diagnose.why.registry import ANY_TYPE, rule
from kstale.model import resources, secrecy
from kstale.model.answers import State
from kstale.model.documents import Document, dig
from kstale.model.findings import NO_REMEDY, Finding, Quote, Remark, Remedy
from kstale.model.gaps import Gap
from kstale.model.objects import LAST_HANDLED
from kstale.model.reasons import Reason
from kstale.model.statuses import Readiness, Reading, finished_at, observed_generation
from kstale.model.summaries import Summary
from kstale.model.support.clock import parse_time

_UNWELL = (Readiness.FAILED, Readiness.UNREADY, Readiness.BUSY)


def looks_unwell(resource: resources.Resource, summary: Summary) -> bool:
    """Tell `doctor` whether a status reports anything but health, or has a count to compare."""
    status = summary.status
    if not (status or summary.metadata.annotations):
        return False
    generation = observed_generation(resource, status) or summary.metadata.generation
    handlers = {key for key in summary.metadata.annotations or () if key.startswith(specs.KOPF)}
    has_a_handler_going = bool(handlers - {LAST_HANDLED} or dig(status, "kopf.progress"))
    counts_its_pods = not resource.built_in and bool(dig(status, "readyReplicas"))
    is_unwell = read_status(resource, status, generation).readiness in _UNWELL
    return has_a_handler_going or counts_its_pods or is_unwell


def says_too_little(view: View, resource: resources.Resource, summary: Summary) -> bool:
    """Tell `doctor` whether `why` would call a custom object unknown, though it looks well."""
    metadata, status = summary.metadata, summary.status
    if specs.is_blank(status):
        return not specs.has_none_by_nature(view, resource)
    readiness = read_status(resource, status, metadata.generation).readiness
    if readiness is Readiness.UNCLEAR or observed_generation(resource, status):
        return readiness is Readiness.UNCLEAR
    if readiness is Readiness.READY and resource.status_is_apart and metadata.generation <= 1:
        return False
    document = view.with_own_gaps().body(resource, Document, metadata.namespace, metadata.name)
    return isinstance(document, Document) and not specs.has_seen_spec(resource, document)


@rule(
    ANY_TYPE,
    resources.ATTACHMENTS,
    reads={
        ANY_TYPE: """
            spec.progressDeadlineSeconds spec.replicas metadata.managedFields[].fieldsV1.f:status.*
            metadata.managedFields[].fieldsV1.f:status.f:conditions.*
        """,
        resources.DEFINITIONS: """
            spec.versions[].additionalPrinterColumns[].jsonPath
            spec.versions[].schema.openAPIV3Schema.properties.status.properties?
        """,
    },
    suspect=looks_unwell,
)
def by_status(case: Case) -> Assessment:
    """Judge an object by its status, and a custom one also by what it owns."""
    target, generation = case.object, case.document.metadata.generation
    reading = read_status(target.resource, case.status, generation)
    readiness = Readiness.FAILED if specs.handler_errors(case.document) else reading.readiness
    seen = specs.has_seen_spec(target.resource, case.document)
    is_current = seen and not 0 < reading.generation < generation

    pause = pauses.pause_of_changes(case.view, target, case.document)
    if isinstance(pause, Gap):
        return unreadable(target, f"whether {case.label} is paused")
    # A pause holds nothing while the controller has seen the spec, and is content.
    if pause and not (seen and readiness in (Readiness.READY, Readiness.SILENT)):
        return unseen.paused(case, pause)
    if specs.is_unseen(case.view, target.resource, case.document):
        return unseen.spec_not_seen(case)

    is_blank = not target.resource.built_in and specs.is_blank(case.status)
    if is_blank and not seen and (ignored := unanswered.never_answered(case)):
        return ignored

    own = _by_readiness(case, reading._replace(readiness=readiness), seen=bool(is_current))
    if own.state is State.IGNORED or target.resource.built_in:
        return own
    parts = children.owned(case)
    if missed := children.missed_change(case):
        # Its status is out of date, and so says nothing. A child's own fault is a second one.
        return worst_of([missed, case.waits_for(parts, "waits for what it owns")])
    if own.state is parts.state is State.SETTLED:
        return children.overcounted(case) or own
    is_explained = own.state is State.BLOCKED and parts.is_trouble
    relation = "depends on" if parts.state is State.UNKNOWN else "waits for"
    waiting = case.waits_for(parts, "is not ready" if is_explained else f"{relation} what it owns")
    quotes = (
        tuple(quote for quote in unseen.controllers_words(case) if quote.text)
        if is_explained
        else ()
    )
    # An operator may be about to change what it owns, and so to clear any fault of that.
    causes = tuple(replace(cause, quotes=quotes, may_be_cured=True) for cause in waiting.causes)
    waiting = replace(waiting, causes=causes)
    # What could not be read must not hide what its own status says.
    if (own.state, parts.state) == (State.PROGRESSING, State.UNKNOWN):
        return Assessment(State.UNKNOWN, (*own.causes, *waiting.causes))
    return waiting if is_explained else worst_of([own, waiting])


def _by_readiness(case: Case, reading: Reading, *, seen: bool) -> Assessment:
    target, readiness = case.object, reading.readiness
    if seen and readiness is Readiness.READY:
        return Assessment(State.SETTLED, decided_by=quote_reading(reading, case.now))
    if seen and readiness is Readiness.SILENT:
        observed = observed_generation(target.resource, case.status)
        quote = Quote("status.observedGeneration", str(observed)) if observed else None
        return Assessment(State.SETTLED, decided_by=quote)
    if readiness is Readiness.SILENT and target.resource.built_in:
        return _unclear(case, readiness, [], [])

    quotes = unseen.controllers_words(case)
    details: tuple[str, ...] = (case.kubectl("describe"),)
    broken = []
    # Many built-in types are not the controller-manager's, so nobody is blamed for those.
    if not target.resource.built_in:
        controller = finder.controller_of_type(case.view, target.resource, target.namespace)
        broken = [unseen.broken_controller(target, controller)] if controller.is_broken else []
        if readiness in _UNWELL:
            details = unseen.commands_for_details(case, controller)
    if readiness is Readiness.UNREADY and not broken and _is_an_untouched_default(case):
        predicate = "is not ready, but its operator made it unasked, and nobody has set it up"
        remedy = Remedy("It may be a feature that you do not use. For more:", details)
        return case.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, remedy, quotes=quotes)
    if readiness in (Readiness.FAILED, Readiness.UNREADY):
        has_failed, ended = readiness is Readiness.FAILED, finished_at(case.status)
        return case.assessed(
            State.BLOCKED,
            Reason.REPORTS_FAILURE if has_failed else Reason.NOT_READY,
            "reports a failure" if has_failed else "is not ready",
            Remedy("For more of what its controller says:", details),
            quotes=quotes,
            below=broken,
            since=ended or parse_time(reading.since),
            lasting=has_failed and ended is not None,
        )
    if readiness is not Readiness.BUSY:
        return _unclear(case, readiness, quotes, broken)
    if broken:
        predicate = "was left half done"
        return case.assessed(State.IGNORED, Reason.IGNORED, predicate, quotes=quotes, below=broken)
    remedy = Remedy("See what it waits for:", details)
    return runs.overrun(case, remedy) or working.at_work(case, reading, quotes, remedy)


def _is_an_untouched_default(case: Case) -> bool:
    """Tell whether an operator made this object, named "default", and nobody has edited it."""
    writes = case.document.writes
    authors = {write.manager for write in writes if write.owns("f:spec")}
    answerers = {write.manager for write in writes if write.is_to_status and not write.is_by_a_tool}
    is_a_default = case.object.name == "default" and not case.object.owners
    return is_a_default and bool(authors) and authors <= answerers


def _unclear(
    case: Case, readiness: Readiness, quotes: list[Quote], below: list[Finding]
) -> Assessment:
    reason, predicate = Reason.STATUS_UNCLEAR, "has a status that kstale cannot interpret"
    advice, resource = "To see all of it:", case.object.resource
    if readiness is Readiness.READY:
        predicate = "reports that it is ready, but not that this is about its current spec"
    elif specs.is_blank(case.status):
        reason, predicate = Reason.NO_STATUS, "has no status to judge by"
    elif not resource.built_in:
        advice = "A [[statuses]] entry in your catalogue can say how to read it. To see all of it:"
    if readiness is Readiness.SILENT and reason == Reason.STATUS_UNCLEAR:
        quotes = [Quote("status", json.dumps(secrecy.without_secrets(case.status))), *quotes]
    remedy = case.describe(advice)
    if reason == Reason.NO_STATUS and not below and specs.has_none_by_nature(case.view, resource):
        quote = Remark("its type", "has no status, so it only has to exist")
        return Assessment(State.SETTLED, decided_by=quote)
    if reason == Reason.NO_STATUS and resource.built_in:
        remedy = NO_REMEDY
    return case.assessed(State.UNKNOWN, reason, predicate, remedy, quotes=quotes, below=below)
