"""Signs that the best candidate is not the controller, as when the real one has been removed."""

from collections.abc import Sequence

from kstale.cluster.view import View
from kstale.controllers.candidates import Candidate
from kstale.controllers.names import Likeness, is_telling, likeness, words_of
from kstale.controllers.question import Question
from kstale.controllers.rights import Access, Grant, Rights
from kstale.controllers.writers import writers_of
from kstale.model.resources import is_under, product_domain
from kstale.model.support.wording import listing


def doubt_about(
    view: View, question: Question, chosen: Sequence[Candidate], abandoned: Sequence[Grant]
) -> str:
    """Return why the chosen candidates may not be the controller, or "" if there is no doubt.

    `abandoned` are the grants on the type to accounts that nothing runs as.
    """
    if not chosen:
        return ""
    return (
        _left_behind(view, question, chosen, abandoned)
        or _another_writes_the_status(view, question, chosen)
        or _another_added_the_finalizer(view, question, chosen)
    )


def _left_behind(
    view: View, question: Question, chosen: Sequence[Candidate], abandoned: Sequence[Grant]
) -> str:
    if not abandoned:
        return ""
    resource = question.resource
    are_operands = all(each.workload.is_owned_within(resource.group) for each in chosen)
    writers = {"-".join(words_of(m)) for m in writers_of(view, resource).main if is_telling(m)}
    # A product's workloads can share an image, so require the name to match.
    is_writer = any(likeness(each.workload, writers) >= Likeness.SAME_NAME for each in chosen)
    for grant in abandoned:
        wrote = any(f"-{grant.account.name}".endswith(f"-{each}") for each in writers)
        if are_operands or (wrote and not is_writer):
            return f"{grant.left_behind}, and {chosen[0].workload.ref} may only be another part"
    return ""


def _another_writes_the_status(view: View, question: Question, chosen: Sequence[Candidate]) -> str:
    resource, rights = question.resource, view.shared(Rights)
    if not (resource.status_subresource and rights.saw_all) or any(
        each.access is not Access.WRITES_TYPE
        or any(
            g.role.lets_write(resource, "/status") for g in rights.grants_to(each.workload.account)
        )
        for each in chosen
    ):
        return ""
    writers = sorted(writers_of(view, resource).main)
    if not writers or any(likeness(each.workload, writers) for each in chosen):
        return ""
    return f"{listing(writers)} wrote statuses that {chosen[0].workload.ref} may not write"


def _another_added_the_finalizer(
    view: View, question: Question, chosen: Sequence[Candidate]
) -> str:
    adders = [each for each in question.managers if is_telling(each)]
    if not adders or is_under(question.resource.group, product_domain(question.key)):
        return ""
    writers = writers_of(view, question.resource).newest
    if not writers or any(manager in adders for manager, _ in writers):
        return ""
    if any(likeness(each.workload, adders) for each in chosen):
        return ""
    workload = chosen[0].workload.ref
    return f"{workload} serves the type, but {listing(adders)} seems to be another program"
