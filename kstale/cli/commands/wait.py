"""`kstale wait`."""

from typing import TYPE_CHECKING, Annotated

from kstale.cli.commands import shared_flags
from kstale.cli.parsing import flags
from kstale.model.support.clock import clock, parse_duration
from kstale.model.support.errors import Health, KstaleError

if TYPE_CHECKING:
    from kstale.cli.invocation import Invocation

_BETWEEN_LOOKS_AT_HELM = 2


@shared_flags.with_shared_flags(sources=True, catalogue=True)
def wait(
    invocation: "Invocation",
    words: flags.Objects = None,
    selector: flags.SelectorFlag = None,
    every: flags.EveryFlag = False,
    all_namespaces: flags.AllNamespaces = False,
    files: flags.FilesFlag = None,
    recursive: flags.RecursiveFlag = False,
    release: flags.ReleaseFlag = None,
    timeout: Annotated[
        str, flags.duration("--timeout", "How long to wait; 0 to look once.")
    ] = "5m",
    patience: Annotated[
        str, flags.duration("--patience", "How long a fault that may pass by itself is given.")
    ] = "1m",
    soak: Annotated[
        str, flags.duration("--soak", "How long all must then stay settled, with no restart.")
    ] = "0s",
    ignore_forbidden: flags.IgnoreForbidden = False,
    threshold: Annotated[
        str, flags.duration("--threshold", "How long a spec may stay unseen.")
    ] = "5s",
    logs: flags.LogsFlag = False,
) -> Health:
    """Wait until what you applied has settled, or say early why it will not.

    It works on any type. A fault that no retry can clear ends the wait at once, with its cause.

    Examples:
      kubectl apply -f app/ && kstale wait -f app/

      helm upgrade shop ./chart && kstale wait --release shop

      # Catch Pods that crash soon after they are ready
      kstale wait deployment/web --soak 1m

      # A migration may take long, and its database a while to come up
      kstale wait job/migrate --timeout 30m --patience 3m
    """
    from kstale.cli.commands.asking import (
        find_some,
        finish,
        helms_answers,
        manifests_of,
        progress_of_wait,
        questions_for,
    )
    from kstale.cli.commands.targets import Choice, TargetFinder
    from kstale.cluster.mirror import Mirror
    from kstale.diagnose.why.waiting import Limits, Wait
    from kstale.lag.settings import Settings
    from kstale.model.gaps import counted
    from kstale.model.reports.why import Result, WaitReport
    from kstale.output.why import show_wait

    limits = Limits(
        parse_duration(timeout, "--timeout"),
        parse_duration(patience, "--patience"),
        Settings(parse_duration(threshold, "--threshold")).threshold,
        parse_duration(soak, "--soak"),
    )
    choice = Choice.to_read(
        words,
        selector,
        files,
        release,
        every=every,
        recursive=recursive,
        all_namespaces=all_namespaces,
        purpose="wait for",
    )
    finder, cluster = TargetFinder(invocation, choice), invocation.cluster
    live, began = questions_for(invocation, limits.threshold, logs=logs), clock.monotonic()
    with progress_of_wait(invocation) as tell:
        # Until Helm has finished, its objects may be those of the revision before.
        while True:
            view = cluster.view()
            found, gaps = find_some(invocation, finder, view)
            helm = helms_answers(view, found, limits.threshold, live)
            waited = clock.monotonic() - began
            # A hook that is in trouble may yet recover, while Helm still waits for it.
            has_failed = any(
                answer.is_trouble and (waited >= limits.patience or not answer.causes[0].may_pass)
                for answer in helm
            )
            if not helm or has_failed or waited > limits.timeout:
                break
            tell(helm, waited)
            clock.sleep(_BETWEEN_LOOKS_AT_HELM)
        if helm:
            result = Result.FAILED if has_failed else Result.TIMEOUT
            report = WaitReport(helm, result=result, waited_seconds=round(waited, 3))
        elif found.objects:
            wait = Wait(found.objects, limits, live, began, manifests_of(found))
            report = wait.run(Mirror(cluster, found.objects), cluster.view, tell)
        else:
            raise KstaleError(f"there are none of {found.name} to wait for")
    finish(cluster.view(), report.items, live)
    report.gaps = list(dict.fromkeys([*gaps, *report.gaps]))
    report.ignores_forbidden = ignore_forbidden
    if counted(report.gaps, ignore_forbidden) and report.result is Result.SETTLED:
        report.result = Result.UNKNOWN
    invocation.emit("WaitReport", report, lambda page: show_wait(page, report))
    return report.health
