"""Setting aside the problems that their owners know of, by the annotation kstale/ignore.

It covers an object with all that it owns, or a namespace with all that is in it.
"""

from collections.abc import Sequence

from kstale.cluster.view import View
from kstale.diagnose.doctor.complaints import Complaint
from kstale.model.objects import Object, Ref
from kstale.model.resources import NAMESPACES


def why_known(view: View, members: Sequence[Complaint]) -> str | None:
    """Return the reason for which a problem is set aside, or None if anything else suffers."""
    reasons = []
    for complaint in members:
        sufferer = complaint.victim or _object_of(view, complaint.root.object)
        if sufferer is None or (reason := reason_on(view, sufferer)) is None:
            return None
        reasons.append(reason)
    return reasons[0]


def reason_on(view: View, target: Object) -> str | None:
    """Return the annotation's value on an object, on what owns it, or on its namespace."""
    holders, index = [target], view.index
    for holder in holders:
        if _is_ignored(holder):
            return holder.ignored_for
        above = [
            *(index.objects.get(owner.uid) for owner in holder.owners),
            index.set_parent_of(holder),
        ]
        holders += (owner for owner in above if owner and owner not in holders)
    optional = view.shared(View.with_own_gaps)
    home = optional.object(NAMESPACES, None, target.namespace) if target.namespace else None
    return home.ignored_for if isinstance(home, Object) and _is_ignored(home) else None


def _is_ignored(holder: Object) -> bool:
    return holder.ignored_for not in (None, "false")


def is_known(view: View, ref: Ref) -> bool:
    found = view.index.objects.get(ref.uid or "")
    return found is not None and reason_on(view, found) is not None


def _object_of(view: View, ref: Ref) -> Object | None:
    resource = view.resources.of_kind(ref.api_version, ref.kind) if ref.uid else None
    optional = view.shared(View.with_own_gaps)
    found = optional.object(resource, ref.namespace, ref.name) if resource else None
    return found if isinstance(found, Object) else None
