"""What a delete destroys or breaks, beyond the objects that it names."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kstale.change.deletion.cascade import Cascade
from kstale.change.deletion.dependencies import Dependencies
from kstale.change.deletion.waves import Precedence
from kstale.cluster.view import View
from kstale.controllers import finder
from kstale.controllers.links import STORED_IN, objects_in_the_care_of
from kstale.graph.made_types import types_made_by
from kstale.graph.references import Link
from kstale.graph.storage import DataLoss, is_default_class
from kstale.model import catalogue, resources
from kstale.model.documents import Document
from kstale.model.objects import Object, Ref
from kstale.model.risks import Risk, group_risks
from kstale.model.support.wording import count, listing

_MOST_NAMES = 3
# To delete these does more harm than a finalizer that is left on them.
_NEVER_A_REMEDY = (
    resources.NODES,
    resources.NAMESPACES,
    resources.DEFINITIONS,
    resources.VOLUMES,
    resources.CLAIMS,
)
_WITHOUT_A_BACKEND = {
    resources.API_SERVICES: "its API fails, and no namespace can finish deleting",
    resources.DEFINITIONS: "its objects can no longer be converted, or read",
}


def risks_of(data_loss: DataLoss, doomed: Sequence[Object]) -> list[Risk]:
    return data_loss.if_gone(doomed) + catalogue.hidden_deletes(doomed)


def in_terminating_namespace(view: View, survivors: Sequence[Object]) -> list[Risk]:
    message = "survives this delete, but its namespace is being deleted and takes it along"
    risks = []
    for survivor in survivors:
        namespace = view.index.named(resources.NAMESPACES, None, survivor.namespace or "")
        if namespace is not None and namespace.deleting:
            risks.append(Risk("NamespaceDeleting", survivor.ref, message))
    return risks


def out_of_order(precedence: Precedence, objects: Iterable[Object], why: str) -> list[Risk]:
    """Warn of objects that should go before something that they need, and will not."""
    return [
        Risk(
            "WillHang",
            obj.ref,
            f"may hang, as {precedence.needs[obj.uid][0]} goes at the same time ({why})",
        )
        for obj in objects
    ]


def dependents_first(precedence: Precedence, doomed: Mapping[str, Object]) -> list[Risk]:
    """Warn that a foreground delete takes an owner's dependents while its finalizer needs them."""
    return [
        Risk("WillHang", doomed[uid].ref, f"may hang, as --cascade=foreground takes {own[0]} first")
        for uid, own in precedence.owned.items()
    ]


def late_hooks(hooks: Iterable[Ref]) -> list[Risk]:
    message = "is a pre-delete hook, but Helm runs it only after the waves that are sent now"
    return [Risk("HookTooLate", hook, message) for hook in hooks]


def at_helms_mercy(view: View, disowned: Mapping[Object, str]) -> list[Risk]:
    """Warn of the objects that some versions of Helm delete, and others keep."""
    risks = []
    for target, reason in disowned.items():
        along = len(Cascade(view, [target]).objects) - 1
        message = f"{reason}, so Helm keeps it from version 4.3 on. An older Helm deletes it"
        message += f", and {count(along, 'object')} with it" if along else ""
        words = ("delete", target.label, "--dry-run")
        preview = view.commands.kstale(*words, namespace=target.namespace)
        risks.append(Risk("TakenOver", target.ref, message, (preview,)))
    return risks


def warnings_of(risks: Iterable[Risk]) -> list[str]:
    """Return one sentence for each kind of harm."""
    return [
        f"{listing(risk.object.label for risk in alike)}: {message}."
        for (_, message), alike in group_risks(risks).items()
    ]


# Finding what survives a delete, and no longer works after it.


def breakage(dependencies: Dependencies) -> list[Risk]:
    found = (
        *_users(dependencies),
        *_default_classes(dependencies),
        *_backends(dependencies),
        *_lost_controllers(dependencies),
        *_enclosed_controllers(dependencies),
    )
    return list(dict.fromkeys(found))


def users_left_behind(dependencies: Dependencies) -> list[Risk]:
    """Return the risks to objects that use what goes. They arise however it goes."""
    found = (*_users(dependencies), *_default_classes(dependencies), *_backends(dependencies))
    return [risk for risk in found if risk.reason != "DataLoss"]


def _users(dependencies: Dependencies) -> Iterator[Risk]:
    doomed = dependencies.doomed
    for target in doomed.values():
        for link in dependencies.links.into(target):
            if link.verb == STORED_IN:
                message = f"its data is in {target.resource.name}, and will be erased"
                yield Risk("DataLoss", link.source.ref, message)
            elif _suffers(dependencies, link):
                user = dependencies.ownership.workload_of(link.source)
                # Only a bare Pod or an orphan is named itself.
                user = link.source if user.uid in doomed else user
                message = f"needs {_named(target, user)}, which goes"
                if (target.resource, target.name) == (resources.ACCOUNTS, "default"):
                    message += ": a new one is made, but running Pods' tokens stop working"
                yield Risk("InUse", user.ref, message)
    for service in dependencies.emptied_services:
        yield Risk("InUse", service.ref, "is left with no Pod to send traffic to")


def _suffers(dependencies: Dependencies, link: Link) -> bool:
    stays = link.source.uid not in dependencies.doomed
    return (
        stays
        and not link.optional
        and link.verb != "calls"
        and not dependencies.is_idle(link.source)
    )


def _default_classes(dependencies: Dependencies) -> Iterator[Risk]:
    doomed = dependencies.doomed
    if not any(obj.resource == resources.STORAGE_CLASSES for obj in doomed.values()):
        return
    defaults = [
        document.metadata
        for document in dependencies.view.maybe(resources.STORAGE_CLASSES, Document)
        if is_default_class(document)
    ]
    if all(metadata.uid in doomed for metadata in defaults):
        message = "is the default class, so new claims that rely on it will stay Pending"
        yield from (
            Risk("InUse", metadata.ref(resources.STORAGE_CLASSES), message) for metadata in defaults
        )


def _backends(dependencies: Dependencies) -> Iterator[Risk]:
    for backend in dependencies.backends:
        caller, service = backend.link.source, backend.link.target
        if caller.uid in dependencies.doomed or backend.link.optional:
            continue
        fate = "goes" if service.uid in dependencies.doomed else "loses its Pods"
        effect = _WITHOUT_A_BACKEND.get(caller.resource, "every request that it covers fails")
        # Deleting a CRD would take its objects along.
        first = dependencies.view.commands.kstale(
            "delete", caller.label, namespace=caller.namespace
        )
        fix = () if caller.resource == resources.DEFINITIONS else (first,)
        yield Risk("BackendLost", caller.ref, f"calls {service}, which {fate}: {effect}", fix)


def _lost_controllers(dependencies: Dependencies) -> Iterator[Risk]:
    view = dependencies.view
    stranded = [*_losing_their_controller(dependencies), *_losing_their_maker(dependencies)]
    places = defaultdict(list)
    for survivor, _ in stranded:
        top = _kept_by(view, survivor)
        places[top.resource, top.namespace].append(top)
    fixes = {place: _delete_all(view, alike) for place, alike in places.items()}
    in_order = {}
    for place, alike in places.items():
        # The objects of a type must go before the object that made that type.
        made = {resource for obj in alike for resource in types_made_by(view, obj)}
        first = [fixes[other] for other in fixes if other[0] in made] if made else []
        in_order[place] = (*first, fixes[place])
    for survivor, message in stranded:
        top = _kept_by(view, survivor)
        own = (top.resource, top.namespace)
        harmful = survivor.resource in _NEVER_A_REMEDY
        yield Risk("ControllerLost", survivor.ref, message, () if harmful else in_order[own])


def _kept_by(view: View, target: Object) -> Object:
    """Return the topmost parent of an operator's ApplySets, which would make an object again."""
    chain = [target]
    while (parent := view.index.set_parent_of(chain[-1])) and parent not in chain:
        if parent.resource.built_in:
            break
        chain.append(parent)
    return chain[-1]


def _losing_their_controller(dependencies: Dependencies) -> Iterator[tuple[Object, str]]:
    doomed, view = dependencies.doomed, dependencies.view
    parts = [obj for obj in doomed.values() if dependencies.is_lost(obj)]
    for survivor in objects_in_the_care_of(view, parts):
        for key in catalogue.third_party_keys(survivor) if survivor.uid not in doomed else ():
            workloads = finder.workloads_for(view, survivor, key)
            losses = [dependencies.loss_of(workload, survivor) for workload in workloads]
            if losses and losses[0] is not None and all(losses):
                own = losses[0].uid == workloads[0].ref.uid
                fate = "goes" if own else f"loses {losses[0].label}"
                lead = f"its controller {workloads[0].ref} {fate}"
                yield survivor, f"{lead}, so nothing will remove the finalizer {key}"


def _losing_their_maker(dependencies: Dependencies) -> Iterator[tuple[Object, str]]:
    for made, maker in dependencies.makers.items():
        for survivor in dependencies.view.maybe_objects(made):
            keys = catalogue.third_party_keys(survivor)
            if keys and survivor.uid not in dependencies.doomed:
                lead = f"{maker.label}, which made its type, goes"
                yield survivor, f"{lead}, and then nothing may remove the finalizer {keys[0]}"


def _enclosed_controllers(dependencies: Dependencies) -> Iterator[Risk]:
    for namespace in (
        obj for obj in dependencies.doomed.values() if obj.resource == resources.NAMESPACES
    ):
        for key in catalogue.third_party_keys(namespace):
            workloads = finder.workloads_for(dependencies.view, namespace, key)
            if workloads and all(
                workload.ref.namespace == namespace.name for workload in workloads
            ):
                message = f"may hang, as it takes along {workloads[0].ref}, which removes {key}"
                yield Risk("WillHang", namespace.ref, message)


def _delete_all(view: View, alike: list[Object]) -> str:
    resource, namespace = alike[0].resource, alike[0].namespace
    names = list(dict.fromkeys(obj.name for obj in alike))
    every_one = len(names) == len(view.index.of_type(resource, namespace))
    which = ["--all"] if every_one and len(names) > _MOST_NAMES else names
    return view.commands.kstale("delete", resource.name, *which, namespace=namespace)


def _named(target: Object, user: Object) -> str:
    return target.label if target.namespace == user.namespace else str(target)
