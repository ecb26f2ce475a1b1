"""The changes to its objects' children that an operator has missed.

There are three kinds of evidence: a status that the children contradict, where the operator is
known to follow them; an ApplySet that declares a kind of which it has no member; and kopf's own
record of a child. Each becomes `Work`, like a spec that has not been seen.
"""

from collections import Counter
from typing import NamedTuple

from kstale.cluster import listing
from kstale.cluster.view import View
from kstale.controllers.progress import kopf_records, pauses
from kstale.controllers.progress.activity import Activity, is_a_bystander
from kstale.controllers.progress.children import Children
from kstale.controllers.progress.families import Family, Sort
from kstale.controllers.progress.habits import Habits
from kstale.controllers.progress.pace import Pace
from kstale.controllers.progress.work import Allowance, ChildChange, Verb, Work
from kstale.model import apply_sets
from kstale.model.documents import Document
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.resources import SECRETS, Resource
from kstale.model.statuses import Readiness
from kstale.model.summaries import Summary

# Workflow engines often gather the ends of their Pods for 10 s before they write.
_TIME_TO_END_A_RUN = 15


class Search(NamedTuple):
    """Where to look for missed changes."""

    resource: Resource
    """The type of the parents."""
    namespace: str | None
    child_types: frozenset[Resource] = frozenset()
    """The custom types among which the parents may have children."""


def missed_changes(view: View, search: Search, first: View | None = None) -> list[Work]:
    """Return at most one missed change for each parent, however recent.

    Learning the operator's habits reads all namespaces. To read only one again, pass the View of
    the `first` reading. A type that cannot be read gives no evidence, and no gap.
    """
    unhandled = {found.parent_uid: found for found in _records(view, search).unhandled}
    families, works = view.shared(_families, search), []
    # Most types have no children anywhere, and so nothing that a status could follow.
    is_whole = search.namespace is None and first in (None, view)
    may_follow = not is_whole or any(family.children for family in families)
    for family in families:
        parent = family.parent
        if found := unhandled.get(parent.metadata.uid):
            # kopf keeps a record only of what it watches, so no allowance is due.
            change: ChildChange | None = ChildChange(
                found.resource, found.text, found.since, mark=found.since
            )
        else:
            change = _by_its_status(view, first or view, search, family) if may_follow else None
            change = change or _by_its_set(view, search, family)
        if change and not parent.metadata.deletion_timestamp:
            target = parent.as_object(search.resource)
            if not _is_excused(view, target, change):
                works.append(Work(target, Verb.CHILD_CHANGED, change.since or 0, child=change))
    return works


def followed_children(view: View, search: Search) -> dict[Resource, set[str]]:
    """Return each type of child whose changes would show, with the UIDs of its parents."""
    families = view.shared(_families, search)
    has_children = any(family.children for family in families)
    types = habits_of(view, search).followed_types if has_children else set()
    followed = {kind: set(uids) for kind, uids in _records(view, search).compared.items()}
    for family in families:
        own = {child.resource for child in family.children if child.resource in types}
        for kind in (*own, *_declared_types(view, family)):
            followed.setdefault(kind, set()).add(family.parent.metadata.uid)
    return followed


def with_leaving_children(view: View, search: Search) -> set[str]:
    """Return the UIDs of the parents that have a child which is being deleted."""
    return {
        family.parent.metadata.uid
        for family in view.shared(_families, search)
        if any(child.is_deleting for child in family.children)
    }


def unread_child_types(view: View, search: Search) -> list[Resource]:
    return view.shared(Children, search.namespace, search.child_types).unread


def habits_of(view: View, search: Search) -> Habits:
    """Learn an operator's habits from all the objects of a type that the user may read."""
    return view.shared(_learn, view.shared(_widened, search))


def pace_of(view: View, resource: Resource) -> Pace:
    """Learn an operator's pace from all the objects of a type that the user may read."""
    return view.shared(_learn_pace, resource)


def _learn_pace(view: View, resource: Resource) -> Pace:
    parents, _ = listing.read_widely(view.with_own_gaps(), resource, Summary)
    return Pace(view.shared(_families, Search(resource, listing.narrowest_scope(parents))))


def _widened(view: View, search: Search) -> Search:
    """Return the narrowest search that covers all the parents, or else the one that was given."""
    if search.namespace is None:
        return search
    parents, are_all = listing.read_widely(view.with_own_gaps(), search.resource, Summary)
    is_elsewhere = any(parent.metadata.namespace != search.namespace for parent in parents)
    return search._replace(namespace=None) if are_all and is_elsewhere else search


def _learn(view: View, search: Search) -> Habits:
    return Habits(view.shared(_families, search))


def _families(view: View, search: Search) -> list[Family]:
    resource = search.resource
    parents = view.with_own_gaps().maybe(resource, Summary, search.namespace)
    if not any(parent.status or parent.metadata.deletion_timestamp for parent in parents):
        return [Family(resource, parent, []) for parent in parents]
    reaches_out = any(parent.apply_set and parent.apply_set.other_namespaces for parent in parents)
    place = None if reaches_out else resource.scope(search.namespace)
    children = view.shared(Children, place, search.child_types)
    return [Family(resource, parent, children.of(parent)) for parent in parents]


def _by_its_status(view: View, first: View, search: Search, family: Family) -> ChildChange | None:
    for mismatch in family.mismatches:
        # The status may count children that could not be read. So if any could not, a mismatch
        # counts only if a child that was read has changed since the status was written.
        if mismatch.since is None and unread_child_types(view, search):
            continue
        habits = habits_of(first, search)
        if watched := habits.watched_type(family, mismatch):
            # A later reading may show that the operator has reacted meanwhile.
            learned = (habits, view.shared(_learn, search))
            reacted = max(one.last_reaction(watched) for one in learned)
            usual = habits.usual_delay(watched)
            allowance = habits.allowance(watched, mismatch.since, reacted)
            if mismatch.sort is Sort.END and usual is None:
                allowance = Allowance(_TIME_TO_END_A_RUN, "its operator may be about to end it")
            return ChildChange(
                watched,
                mismatch.text,
                mismatch.since,
                mark=family.counts.get(mismatch.field, family.written),
                usual_delay=usual,
                allowance=allowance,
                last_followed=habits.last_followed(watched),
            )
    return None


def _by_its_set(view: View, search: Search, family: Family) -> ChildChange | None:
    """Find a kind that a ready parent declares in its ApplySet, and has no member of."""
    own = family.parent.apply_set
    if own is None or not family.is_comparable or family.reading.readiness is not Readiness.READY:
        return None
    place = None if own.other_namespaces else search.namespace
    for kind in _declared_types(view, family):
        members = view.shared(_count_members, kind, kind.scope(place))
        if members is not None and not members[own.id]:
            text = f"declares a {kind.kind} in its ApplySet, but has none"
            return ChildChange(kind, text, None, mark=family.written)
    return None


def _declared_types(view: View, family: Family) -> list[Resource]:
    """Return the types of a parent's ApplySet. Secrets are left out, as `lag` reads none."""
    own, metadata = family.parent.apply_set, family.parent.metadata
    if own is None or own.id != apply_sets.id_of(
        family.resource, metadata.namespace, metadata.name
    ):
        return []
    return view.shared(_types_among, own._replace(id=""))


def _types_among(view: View, declared: apply_sets.ApplySet) -> list[Resource]:
    return [
        kind for kind in view.resources.preferred if declared.declares(kind) and kind != SECRETS
    ]


def _count_members(view: View, kind: Resource, namespace: str | None) -> Counter[str] | None:
    """Count the members of a type in each ApplySet, or return None if that cannot be known."""
    members = view.with_own_gaps().select(kind, Object, namespace, apply_sets.PART_OF)
    if isinstance(members, Gap) or view.is_partial(kind, namespace):
        return None
    return Counter(member.part_of for member in members)


def _records(view: View, search: Search) -> kopf_records.Records:
    return view.shared(_read_records, search)


def _read_records(view: View, search: Search) -> kopf_records.Records:
    parents = (family.parent for family in view.shared(_families, search))
    places = {parent.metadata.namespace for parent in parents if parent.is_handled_by_kopf}
    return kopf_records.read_records(view, search.resource, sorted(filter(None, places)))


def _is_excused(view: View, parent: Object, change: ChildChange) -> bool:
    """Tell whether a parent is paused, or its operator has warned that it fails on it."""
    optional = view.shared(View.with_own_gaps)
    document = optional.body(parent.resource, Document, parent.namespace, parent.name)
    if not isinstance(document, Document):
        return True
    if pauses.pause_of_changes(optional, parent, document) is not None:
        return True
    since = change.since or max((write.written for write in document.writes), default=0)
    events = optional.shared(Activity).events(parent)
    own = (event for event in events if not is_a_bystander(event.reporter))
    return any(event.type != "Normal" and event.time >= since for event in own)
