"""Namespaces and CRDs, which cannot go until their content has."""

import re

from msgspec.structs import replace

from kstale.diagnose.causes import admission
from kstale.diagnose.finalizers.rules import Trace, unverified
from kstale.graph import backends
from kstale.model import secrecy, shapes
from kstale.model.findings import Finding, Remedy
from kstale.model.gaps import EVERY_GROUP, Gap, Missing
from kstale.model.objects import Object, Ref
from kstale.model.reasons import Reason
from kstale.model.resources import CLAIMS, NAMESPACES, PODS, SECRETS
from kstale.model.support.wording import ends_of, listing

# Such as /registry/secrets/shop/login, or the same without its prefix.
_STORAGE_KEY = re.compile(r"(?:/[\w.-]+)*/([\w.-]+)/([\w.:-]*\w)")
_CANNOT_DECRYPT = re.compile("unable to transform|not transformable|decrypt")


def remaining_content(trace: Trace, namespace: Object) -> list[Finding]:
    """Return what is still in a namespace.

    This lists the content. The namespace's conditions cannot be used, since while Pods remain they
    claim that nothing does.
    """
    view = trace.view
    hidden = view.resources.gaps
    failed_lists = [gap for gap in view.scan(namespace.name) if gap not in hidden]
    content = [
        obj
        for obj in view.index.in_namespace(namespace.name)
        if obj.resource.collected or obj.finalizers
    ]
    if any(obj.resource == PODS for obj in content) and view.deletes_pods_first:
        content = [obj for obj in content if obj.resource == PODS or obj.deleting]
    causes = [
        trace.held_by(Reason.CONTENT_REMAINING, obj, f"contains {obj.label}")
        for obj in sorted(content, key=lambda obj: obj.order)
    ]
    causes += _unreadable(trace, namespace, failed_lists)
    blocking = backends.unavailable_api_services(view)
    if hidden and not blocking:
        names = listing(gap.resource for gap in hidden if gap.resource != EVERY_GROUP)
        blocking = [unverified(namespace, f"the API {names}" if names else "the list of types")]
    return causes + [replace(cause, guards=True) for cause in blocking]


class PodWaits:
    """Explains content that waits because its namespace deletes all its Pods first."""

    def __init__(self, trace: Trace, namespace: str) -> None:
        self._storage = trace.storage
        pods = trace.view.maybe_objects(PODS, namespace)
        lead = f"namespace/{namespace} deletes its Pods first, and waits for"
        if len(pods) > 1:
            lead += f" {len(pods):,} of them, such as"
        self._by_pod = {
            pod.uid: trace.held_by(Reason.NAMESPACE_WAITS_FOR_PODS, pod, f"{lead} {pod.label}")
            for pod in pods
        }
        by_roots = {frozenset(cause.roots): cause for cause in self._by_pod.values()}
        self._distinct = tuple(by_roots.values())
        self._by_kind = {cause.root_reasons: cause for cause in reversed(self._distinct)}
        self._see_all = trace.view.commands.kstale(
            "finalizers", f"namespace/{namespace}", namespace=None
        )

    def of(self, target: Object) -> tuple[Finding, ...]:
        """Return the Pods that mount an object, and one Pod for each other kind of cause.

        The tree of the namespace itself shows them all.
        """
        mounts = self._storage.mounts_of(target) if target.resource == CLAIMS else []
        users = [] if isinstance(mounts, Gap) else [mount.source.uid for mount in mounts]
        own = [self._by_pod[uid] for uid in users if uid in self._by_pod]
        covered = {cause.root_reasons for cause in own}
        shown = own + [cause for kind, cause in self._by_kind.items() if kind not in covered]
        if len({frozenset(cause.roots) for cause in shown}) < len(self._distinct):
            first, advice = shown[0], "Other Pods hold it up too. To see them all:"
            shown[0] = replace(first, stands_for=self._distinct)
            if first.causes:
                shown[0] = replace(shown[0], remedy=Remedy(advice, (self._see_all,)))
        return tuple(shown)


def content_failure(trace: Trace, namespace: Object) -> Finding | None:
    """Return why the namespace controller's deletes fail, if it reports that they do."""
    view = trace.view
    body = view.body(NAMESPACES, shapes.Namespace, None, namespace.name)
    if isinstance(body, Missing | Gap):
        return None
    condition = body.status.condition("NamespaceDeletionContentFailure")
    if not (condition and condition.status == "True"):
        return None
    message = condition.message
    # A webhook's denial does not say what it was about, so any Secret here may be quoted.
    secrets = view.with_own_gaps().objects(SECRETS, namespace.name)
    if isinstance(secrets, Gap) or secrets or "secret" in message.lower():
        message = secrecy.without_reason(message)
    return admission.admission_cause(
        view,
        message,
        backends.Admission("DELETE", namespace.name),
        "the namespace controller's deletes",
    ) or Finding(
        Reason.CONTENT_DELETION_FAILED,
        namespace.ref,
        f"the namespace controller reports a failure: {ends_of(message)}",
        Remedy("See the whole message:", (view.commands.kubectl("describe", namespace.label),)),
    )


def remaining_instances(trace: Trace, definition: Object) -> list[Finding]:
    resource = trace.view.resources.defined_by(definition.name)
    if resource is None:
        return [unverified(definition, "its instances, as no version is served")]
    instances = trace.view.objects(resource)
    if isinstance(instances, Gap):
        return _unreadable(trace, definition, [instances])
    return [
        trace.held_by(Reason.INSTANCE_REMAINING, instance, f"has the instance {instance}")
        for instance in sorted(instances, key=lambda instance: instance.order)
    ]


def vanished_namespace(trace: Trace, name: str) -> Finding:
    """Report that an object's namespace was forced away."""
    commands = trace.view.commands
    return Finding(
        Reason.NAMESPACE_GONE,
        Ref("v1", "Namespace", None, name, None),
        f"namespace/{name} no longer exists: it was forced away before its content",
        Remedy(
            "You can patch the object only once the namespace is back. Create it, clear what is "
            "stuck, then delete it in the normal way:",
            (
                commands.kubectl("create", "namespace", name),
                commands.kstale("finalizers", "--older-than=0s", "--patch", namespace=name),
                commands.kstale("delete", f"namespace/{name}", namespace=None),
            ),
        ),
    )


def _unreadable(trace: Trace, container: Object, gaps: list[Gap]) -> list[Finding]:
    explained = {
        gap.resource: _undecryptable(trace, gap)
        or backends.dropped_version_cause(trace.view, gap)
        or backends.conversion_cause(trace.view, gap)
        for gap in gaps
    }
    causes = [replace(cause, guards=True) for cause in explained.values() if cause]
    if rest := [resource for resource, cause in explained.items() if not cause]:
        causes.append(unverified(container, listing(rest)))
    return causes


def _undecryptable(trace: Trace, gap: Gap) -> Finding | None:
    """Report an object that the server cannot decrypt, which fails every list of its type."""
    key = _STORAGE_KEY.search(gap.message)
    plural, _, group = gap.resource.partition(".")
    resource = trace.view.resources.find(group, plural)
    if not (key and resource and _CANNOT_DECRYPT.search(gap.message)):
        return None
    ref = Ref(resource.api_version, resource.kind, resource.scope(key[1]), key[2], None)
    return Finding(
        Reason.UNDECRYPTABLE,
        ref,
        f"the API server cannot decrypt {ref}, and so can neither list nor delete {plural} there",
        Remedy(
            "Give the API server back the key that it was encrypted with, or ask the provider to. "
            "Forcing the namespace would leave it in etcd, where it fails every list. To test:",
            (trace.view.commands.kubectl("get", plural, namespace=ref.namespace),),
        ),
    )
