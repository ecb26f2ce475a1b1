"""Finding what is stuck, and explaining each."""

from collections.abc import Sequence

from kstale.finalizers.causes import FinalizersReport, Stuck
from kstale.finalizers.evidence import Evidence
from kstale.finalizers.explaining import Explainer
from kstale.kube.cluster import Cluster
from kstale.kube.errors import Gap, RequestError
from kstale.kube.fetching import list_objects
from kstale.kube.following import wait_until_gone
from kstale.kube.inventory import Inventory
from kstale.kube.objects import Object
from kstale.kube.resources import CONFIG_MAPS, NAMESPACES, Resource
from kstale.support.errors import UsageError
from kstale.support.parallel import in_parallel


def diagnose_scope(
    explainer: Explainer, namespace: str | None, older_than: float, selector: str | None = None
) -> FinalizersReport:
    evidence = explainer.evidence
    inventory, cluster = evidence.inventory, evidence.cluster
    inventory.load_scope(namespace)
    explainer.now = cluster.client.now()
    objects = inventory.in_namespace(namespace) if namespace else list(inventory.objects.values())
    if namespace:
        own = evidence.namespace(namespace)
        if isinstance(own, Gap):
            evidence.record(own)
        elif own:
            inventory.add([own])
            objects.append(own)
        elif not objects:
            evidence.record(
                Gap(NAMESPACES.name, None, "NotFound", f"namespace {namespace} does not exist")
            )

    leftovers = _leftovers(evidence, objects, everywhere=not namespace)
    candidates = {each.uid: each for each in objects if each.deleting} | leftovers
    if selector is not None:
        matching = _matching(evidence, list(candidates.values()), namespace, selector)
        candidates = {uid: each for uid, each in candidates.items() if uid in matching}
    old = [
        each
        for each in candidates.values()
        if each.uid in leftovers or explainer.now - (each.deleted or 0) >= older_than
    ]
    report = FinalizersReport(namespace, older_than, younger=len(candidates) - len(old))
    return _completed(report, explainer, old)


def diagnose_named(explainer: Explainer, target: Object) -> FinalizersReport:
    explainer.evidence.inventory.add([target])
    return _completed(FinalizersReport(target.namespace, 0, named=True), explainer, [target])


def explain_remaining(cluster: Cluster, objects: Sequence[Object]) -> list[Stuck]:
    """For objects that should be gone by now, from a fresh look at the cluster."""
    inventory = Inventory(cluster)
    inventory.add(objects)
    return _completed(FinalizersReport(None, 0), Explainer(Evidence(inventory)), objects).items


def _completed(
    report: FinalizersReport, explainer: Explainer, objects: Sequence[Object]
) -> FinalizersReport:
    evidence = explainer.evidence
    evidence.cluster.feedback.progress("Tracing causes")
    ordered = sorted(objects, key=lambda each: each.order)
    explainer.refusals.try_out(ordered)
    report.items = [explainer.explain(each) for each in ordered]
    # One type that failed for several questions is still one gap.
    gaps = evidence.gaps + evidence.inventory.gaps
    report.gaps = list({(gap.resource, gap.namespace): gap for gap in gaps}.values())
    return report


def _leftovers(evidence: Evidence, objects: list[Object], everywhere: bool) -> dict[str, Object]:
    if everywhere and not evidence.inventory.covers(NAMESPACES, None):
        return {}
    gone = {
        name for name in {o.namespace for o in objects} if name and evidence.namespace(name) is None
    }
    suspects = [each for each in objects if each.namespace in gone]
    # A namespace that finished during the scan took its content along, so look again.
    still_there, _ = wait_until_gone(evidence.cluster, suspects, timeout=0)
    return {each.uid: each for each in still_there}


def _matching(
    evidence: Evidence, objects: list[Object], namespace: str | None, selector: str
) -> set[str]:
    """The server applies the selector, so that it means what it does in kubectl."""

    def select(resource: Resource) -> list[Object]:
        try:
            return list_objects(evidence.cluster.client, resource, namespace, selector)
        except RequestError as error:
            if error.reason == "BadRequest":
                raise UsageError(f"-l: {error}") from None
            evidence.record(error.gap(resource.name, namespace))
            return []

    # With nothing stuck, one list still catches a selector that does not parse.
    types = {each.resource for each in objects} or {CONFIG_MAPS}
    return {each.uid for selected in in_parallel(select, types) for each in selected}
