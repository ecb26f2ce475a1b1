"""What `why` and `wait` need of the command line: their objects, and a display of progress."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from kstale.cli.commands.targets import Found, TargetFinder, Wanted
from kstale.cli.invocation import Invocation
from kstale.cli.parsing import sources
from kstale.cli.terminal import is_terminal
from kstale.cluster import watches
from kstale.cluster.view import View
from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.causes.permitted import Permitted
from kstale.diagnose.changes import leads
from kstale.diagnose.why import releases
from kstale.diagnose.why.applied import Manifest
from kstale.diagnose.why.explanation import explain
from kstale.model.answers import Answer, State
from kstale.model.findings import walk
from kstale.model.gaps import NOT_FOUND, Gap, Missing
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.resources import NAMESPACES
from kstale.model.support.clock import utc_now
from kstale.model.support.errors import KstaleError
from kstale.model.support.spelling import Names
from kstale.output import why
from kstale.output.page import Page

_MOST_LOOKED_UP = 5


Tell = Callable[[Sequence[Answer], float], None]


def find_some(invocation: Invocation, finder: TargetFinder, view: View) -> tuple[Found, list[Gap]]:
    """Find the targets. One that is missing or unreadable is a gap, or an error if all are."""
    found = finder.find(view)
    failures = [(f"{failure}: {gap.message}", gap) for failure, gap in found.unreadable]
    if found.release and not found.release.is_deployed:
        # That explains whatever it lacks, and is the answer.
        return found, [gap for _, gap in failures]
    for position, absent in enumerate(found.missing):
        text = _absence(invocation, view, absent, suggests=position < _MOST_LOOKED_UP)
        failures.append((text, Gap(absent[0].name, absent[1][0], NOT_FOUND, text)))
    for listed in found.unserved:
        text = f"{listed.place}: the server has no kind {listed.kind} in {listed.api_version}"
        failures.append((text, Gap(listed.kind, listed.namespace, NOT_FOUND, text)))
    if failures and not found.objects:
        raise KstaleError(failures[0][0])
    if not found.objects and (finder.choice.selector or not finder.choice.every):
        raise KstaleError(f"found none of {found.name} {invocation.origin.where}")
    if not (found.objects or finder.choice.all_namespaces):
        namespace = view.commands.namespace
        if isinstance(view.with_own_gaps().object(NAMESPACES, None, namespace), Missing):
            raise KstaleError(f"namespace {namespace} does not exist {invocation.origin.where}")
    return found, [gap for _, gap in failures]


def helms_answers(view: View, found: Found, threshold: float, live: LiveQuestions) -> list[Answer]:
    """Return the answer about a release itself, if Helm has not finished it."""
    if found.release is None or not found.release_records:
        return []

    def explain_hook(hook: Object) -> list[Answer]:
        return explain(view.with_own_gaps(), [hook], threshold, live).items

    record = found.release_records[-1]
    answer = releases.unfinished_release(view, record, found.release, explain_hook)
    return [answer] if answer else []


def manifests_of(found: Found) -> dict[str, Manifest]:
    """Return what the files of -f ask of each object, by its UID."""
    entries = {} if found.release else found.entries
    listed = (
        (obj, entries.get((obj.resource, (obj.namespace, obj.name)))) for obj in found.objects
    )
    return {obj.uid: Manifest(entry.place, entry.content) for obj, entry in listed if entry}


def finish(view: View, answers: Sequence[Answer], live: LiveQuestions) -> None:
    """Add what changed before each fault, and keep to the advice that the user may follow."""
    staying = [answer for answer in answers if answer.state is not State.DELETING]
    leads.add_changes(view, staying)
    Permitted(view, live.is_refused).apply_to(staying)


def _absence(invocation: Invocation, view: View, wanted: Wanted, *, suggests: bool) -> str:
    resource, (namespace, name) = wanted
    text = invocation.origin.absence_of(resource, namespace, name)
    optional = view.with_own_gaps()
    here = optional.maybe_objects(resource, namespace) if suggests else []
    if close := Names(obj.name for obj in here).nearest(name):
        return f"{text}; did you mean {close}?"
    everywhere = optional.objects(resource) if suggests and namespace else []
    homes = (
        []
        if isinstance(everywhere, Gap)
        else [obj.namespace for obj in everywhere if obj.name == name]
    )
    return f"{text}; did you mean -n {homes[0]}?" if homes else text


def questions_for(invocation: Invocation, threshold: float, *, logs: bool) -> LiveQuestions:
    measure = functools.cache(lambda: invocation.measure_lag(threshold))
    live = replace(invocation.live_questions(logs=logs), measure_lag=measure)
    if invocation.reads_a_dump:
        return live
    sources.source_options(invocation.flags)  # A bad flag is refused even where no lag is measured.
    watch = functools.partial(watches.watch_versions, invocation.cluster, threshold)
    return replace(live, watch_spec=watch)


# What `wait` shows meanwhile: a live table in a terminal, and a line for each change in a log.


@contextlib.contextmanager
def progress_of_wait(invocation: Invocation) -> Iterator[Tell]:
    terminal = invocation.terminal
    if not (invocation.for_people and is_terminal(sys.stdout) and terminal.shows_progress):
        yield _log(terminal.trace)
        return
    with terminal.live(transient=True) as update:

        def draw(answers: Sequence[Answer], waited: float) -> None:
            def table(page: Page) -> None:
                why.show_progress(page, answers, waited)

            update(invocation.page(table))

        yield draw


def _log(write: Callable[[str], None]) -> Tell:
    told: dict[str, object] = {}

    def tell(answers: Sequence[Answer], _waited: float) -> None:
        spread = why.is_spread(answers)
        for answer in answers:
            # Other headlines have ages in them, which change though nothing has.
            counts = [cause.headline for cause in answer.causes if cause.reason == Reason.WAITING]
            gist = (answer.state, *counts, frozenset(cause.reason for cause in walk(answer.causes)))
            if told.get(answer.object.uid) != gist:
                told[answer.object.uid] = gist
                line = why.in_a_line(answer, with_namespace=spread)
                write(f"{utc_now('%H:%M:%S')} {answer.state:<12}{line}")

    return tell
