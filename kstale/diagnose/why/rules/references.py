"""A name in a spec that leads nowhere."""

from collections.abc import Iterable

from kstale.cluster.view import View
from kstale.diagnose.why.assessment import WhyTrace
from kstale.graph.references import Reference, is_missing, look_up
from kstale.model.causes import Cause
from kstale.model.gaps import Gap
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.support.wording import nearest


def absent(view: View, references: Iterable[Reference]) -> list[Cause]:
    return [does_not_exist(view, each) for each in references if is_missing(view, each)]


def absent_if_readable(trace: WhyTrace, references: Iterable[Reference]) -> list[Cause]:
    """For Secrets and classes, which many who may read a namespace may not."""
    wanted = list(references)
    for each in wanted:
        if isinstance(look_up(trace.optional, each), Gap):
            trace.notes.add(f"Could not check that {each.ref} exists.")
    return absent(trace.optional, wanted)


def does_not_exist(view: View, reference: Reference) -> Cause:
    resource, optional = reference.resource, view.shared(View.with_own_gaps)
    served = view.resources.find(resource.group, resource.plural)
    ref = reference._replace(resource=served or resource).ref
    others = optional.objects(served, reference.namespace) if served else []
    close = None if isinstance(others, Gap) else nearest(ref.name, (each.name for each in others))
    kind = resource.plural if resource.built_in else resource.name
    return Cause(
        Reason.REFERENCE_MISSING,
        ref,
        f"{ref.label} does not exist" + (f" (the nearest name is {close})" if close else ""),
        Remedy(
            "Create it, or correct the name. To see those that exist:",
            (view.commands.kubectl("get", kind, namespace=reference.namespace),),
        ),
    )
