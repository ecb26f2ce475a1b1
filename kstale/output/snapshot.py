"""What `snapshot` says once it has written its file."""

from kstale.model.reports.snapshot import SnapshotReport
from kstale.model.support.commands import join
from kstale.model.support.wording import count
from kstale.output.page import Page, place_of


def show_snapshot(page: Page, report: SnapshotReport, program: str) -> None:
    scope = place_of(report.namespace)
    saved = f"{count(report.objects, 'object')} of {count(report.types, 'type')}"
    page.say(f"Saved {scope} in {report.file}: {saved}", "bold")
    if report.namespace:
        page.say(
            "It also has the cluster-scoped objects, and other namespaces' workloads, roles and "
            "Leases, as a controller can be anywhere. Use -A for everything."
        )
    page.say(
        "It holds names, labels, images, the server's address, and the messages of conditions and "
        "Events. It has no field with Secret or ConfigMap data, environment values, arguments or "
        "credentials, but a message says whatever its controller or policy wrote."
    )
    page.gaps(report.gaps)
    page.blank()
    page.say("To read it, with no cluster:")
    page.command(f"{program} {join('doctor', '--from', report.file)}")
