"""An operator that has never answered any object of its API group, though it should have.

That is how an operator looks whose cache never synced: its Pod is ready, and nothing has a status.
"""

from kstale.cluster import listing
from kstale.cluster.view import View
from kstale.controllers.candidates import Question
from kstale.controllers.identify import identify
from kstale.controllers.progress import specs
from kstale.controllers.progress.children import Children
from kstale.graph.references import mappings_at
from kstale.model.documents import Document, loosely
from kstale.model.limits import NEW_FOR
from kstale.model.resources import DEFINITIONS, Resource
from kstale.model.summaries import Summary


def has_an_operator(view: View, resource: Resource) -> bool:
    return bool(view.shared(View.with_own_gaps).shared(identify, Question(resource)).candidates)


def awaits_its_first_status(view: View, resource: Resource) -> bool:
    """Tell whether a product is newly in use, and has shown no sign of work.

    Some types have a status subresource that is never written. So this is False if any object in
    the API group is over a day old, or has a status or a finalizer. It is also False if one of this
    type has a child, or if the CRD has printer columns for the spec and none for the status.
    """
    return resource.status_subresource and view.shared(_is_awaited, resource)


def _is_awaited(view: View, resource: Resource) -> bool:
    view = view.shared(View.with_own_gaps)
    group = [served for served in view.resources.preferred if served.group == resource.group]
    group.sort(key=lambda served: served != resource)
    is_untouched = all(view.shared(_is_untouched, served) for served in group if served.stored)
    return is_untouched and _may_show_a_status(view, resource) and not _has_children(view, resource)


def _is_untouched(view: View, resource: Resource) -> bool:
    now = view.now()
    return all(
        not (specs.is_answered(summary) or summary.metadata.finalizers)
        and now - summary.created <= NEW_FOR
        for summary in listing.read_widely(view, resource, Summary)[0]
    )


def _has_children(view: View, resource: Resource) -> bool:
    """Tell whether the operator has made something for an object, which shows that it sees them."""
    parents, _ = listing.read_widely(view, resource, Summary)
    place, built_in_only = listing.narrowest_scope(parents), frozenset[Resource]()
    return any(
        view.shared(Children, place, built_in_only).newest_of(parent.metadata.uid)
        for parent in parents
    )


def _may_show_a_status(view: View, resource: Resource) -> bool:
    definition = view.body(DEFINITIONS, Document, None, resource.name)
    spec = loosely(definition.spec) if isinstance(definition, Document) else None
    columns = mappings_at(spec, "versions[].additionalPrinterColumns[]")
    paths = [str(column.get("jsonPath")) for column in columns]
    shown = [path for path in paths if not path.startswith(".metadata")]
    return not shown or any(path.startswith(".status") for path in shown)
