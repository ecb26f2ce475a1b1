"""Finding the objects that `delete` is aimed at. If one cannot be found, none is deleted."""

import functools

from kstale.change.deletion.targets import Targets, matching
from kstale.change.journal.past_runs import deleted_by_unfinished_runs
from kstale.cli.commands.helm import helm_command
from kstale.cli.commands.targets import Found, TargetFinder
from kstale.cli.invocation import Invocation
from kstale.cluster.helm_records import NoRelease, Release
from kstale.cluster.view import View
from kstale.model.gaps import Gap
from kstale.model.helm import why_disowned
from kstale.model.objects import Labelled, Ref
from kstale.model.reports.delete import Uninstall
from kstale.model.selectors import parse_selector
from kstale.model.support.errors import KstaleError, UsageError
from kstale.model.support.wording import listing


def targets_to_delete(
    invocation: Invocation, finder: TargetFinder, view: View, *, ignores_missing: bool
) -> Targets:
    try:
        found = finder.find(view, with_kept=False)
    except NoRelease:
        if not ignores_missing:
            raise
        return Targets([], f"the release {finder.choice.release}")
    for failure, gap in found.unreadable:
        raise KstaleError(f"{failure}: {gap.message}")
    if found.release is not None:
        return _of_release(invocation, view, found, found.release, str(finder.choice.release))
    if found.missing and not ignores_missing:
        _refuse_missing(invocation, found)
    if (selector := finder.choice.selector) is None:
        return Targets(found.objects, found.name)
    try:
        return Targets(found.objects, found.name, matching(parse_selector(selector), selector))
    except ValueError as error:
        raise UsageError(f"-l: {error}") from None


def _refuse_missing(invocation: Invocation, found: Found) -> None:
    # A second run goes on where the first one stopped.
    origin, earlier = invocation.origin, set[tuple[str, str | None, str]]()
    if found.objects and origin.dump is None:
        earlier = deleted_by_unfinished_runs(invocation.cluster.context.server)
    for resource, (namespace, name) in found.missing:
        if (resource.kind, namespace, name) not in earlier:
            absence = origin.absence_of(resource, namespace, name)
            raise KstaleError(f"{absence}; nothing was deleted. --ignore-not-found skips it.")


def _of_release(
    invocation: Invocation, view: View, found: Found, record: Release, release: str
) -> Targets:
    if kept := [f"{each.kind.lower()}/{each.name}" for each in found.kept_by_helm]:
        invocation.terminal.notice(f"Helm keeps {listing(kept)}, by its resource policy.")
    versions = {each.kind: each.api_version for each in view.resources.preferred}
    namespace = invocation.cluster.namespace
    hooks = [
        Ref(versions.get(hook.kind, ""), hook.kind, namespace, hook.name, None)
        for hook in record.hooks or ()
        if "pre-delete" in (hook.events or ())
    ]
    criterion = functools.partial(why_disowned, release, namespace)
    disowned = {}
    for target in found.objects:
        marked = view.body(target.resource, Labelled, target.namespace, target.name)
        if isinstance(marked, Gap):
            raise KstaleError(f"cannot tell whether {target} is still Helm's: {marked.message}")
        if isinstance(marked, Labelled) and (reason := criterion(marked)):
            disowned[target] = reason
    command = helm_command(invocation, "uninstall", release)
    uninstall = Uninstall(command, namespace, found.release_records, hooks, disowned)
    own = [target for target in found.objects if target not in disowned]
    return Targets(own, found.name, criterion, uninstall)
