"""Which objects `delete` is aimed at: by name, by label or type, in files, or in a release."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kstale.change.journal.past_runs import deleted_by_unfinished_runs
from kstale.cli.invocation import Invocation
from kstale.cli.parsing.objects import split_arguments
from kstale.cluster.helm_records import NoRelease, is_another_releases, read_release
from kstale.cluster.selecting import select_matches
from kstale.cluster.view import View
from kstale.deletion.manifests import Listed, parse_manifest, read_manifests
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object, Ref
from kstale.model.resources import Resource, group_of
from kstale.support.commands import join
from kstale.support.errors import KstaleError, UsageError
from kstale.support.wording import listing

_Wanted = tuple[Resource, tuple[str | None, str]]
_HELM_FLAGS = {
    "kubeconfig": "--kubeconfig",
    "context": "--kube-context",
    "server": "--kube-apiserver",
    "as_user": "--kube-as-user",
    "as_groups": "--kube-as-group",
}


@dataclass(frozen=True)
class Choice:
    words: Sequence[str]
    selector: str | None
    every: bool
    files: Sequence[str]
    recursive: bool
    release: str | None
    ignores_missing: bool

    def __post_init__(self) -> None:
        by_type = self.selector is not None or self.every
        if sum([bool(self.words) or by_type, bool(self.files), self.release is not None]) > 1:
            raise UsageError("name objects, or pass -f, or --release, but only one of them")
        if not (self.words or self.files or self.release is not None):
            example = "pods --all" if by_type else "deployment/web"
            raise UsageError(f"name what to delete, such as {example}")
        if by_type and (len(self.words) > 1 or "/" in self.words[0]):
            raise UsageError("-l and --all take a type, and no names")
        if self.selector is not None and (self.every or not self.selector.strip()):
            raise UsageError("pass a selector that is not empty, or --all, but not both")
        if self.recursive and not self.files:
            raise UsageError("-R goes with -f")
        if self.release is not None and not re.fullmatch("[a-z0-9][-a-z0-9.]*", self.release):
            raise UsageError(f"--release: {self.release!r} cannot be the name of a release")

    def names(self) -> list[tuple[str, str]]:
        """Pairs of a type and a name. `a,b NAME` is NAME of each type."""
        if not self.words or self.every or self.selector is not None:
            return []
        first, *names = self.words
        if "/" in first or not names:
            return split_arguments(self.words)
        return [pair for kind in first.split(",") for pair in split_arguments([kind, *names])]


@dataclass(frozen=True)
class Targets:
    objects: list[Object]
    name: str | None = None
    """What to call them, where they were not named one by one."""
    handover: str | None = None
    hooks: Sequence[Ref] = ()
    taken_over: Sequence[Object] = ()


class TargetFinder:
    def __init__(self, invocation: Invocation, choice: Choice) -> None:
        """Files are read at once, so that a mistake in one is found before the cluster is asked."""
        self._invocation = invocation
        self._choice = choice
        self._names = choice.names()
        self._listed = (
            read_manifests(choice.files, recursive=choice.recursive) if choice.files else []
        )

    def find(self, view: View) -> Targets:
        choice = self._choice
        if choice.release is not None:
            return self._of_release(view, choice.release)
        if choice.files:
            origins = listing("stdin" if path == "-" else path for path in choice.files)
            wanted = self._resolved(view, self._listed)
            return Targets(self._existing(view, wanted), f"the objects in {origins}")
        if choice.selector is not None or choice.every:
            return self._by_type(view)
        resolve, notice = view.resources.resolve, self._invocation.terminal.notice
        pairs = [(resolve(kind, notice), name) for kind, name in self._names]
        namespace = view.commands.namespace
        return Targets(self._existing(view, [(r, (r.scope(namespace), name)) for r, name in pairs]))

    def _by_type(self, view: View) -> Targets:
        choice, namespace = self._choice, view.commands.namespace
        types = view.resources.resolve_all(choice.words[0], self._invocation.terminal.notice)
        objects: list[Object] = []
        for resource in types:
            found = select_matches(view, resource, resource.scope(namespace), choice.selector)
            if isinstance(found, Gap):
                raise KstaleError(f"cannot list {resource.name}: {found.message}")
            objects += found
        view.index.add(objects)
        which = (
            f"the {choice.words[0]} that match {choice.selector}"
            if choice.selector
            else f"all {choice.words[0]}"
        )
        place = f" in {namespace}" if any(each.namespaced for each in types) else ""
        return Targets(list({each.uid: each for each in objects}.values()), which + place)

    def _of_release(self, view: View, release: str) -> Targets:
        cluster, name = self._invocation.cluster, f"the release {release}"
        try:
            record = read_release(cluster, release)
        except NoRelease:
            if not self._choice.ignores_missing:
                raise
            return Targets([], name)
        try:
            listed = parse_manifest(record.manifest, f"the manifest of {name}", is_helms=True)
        except UsageError as error:
            raise KstaleError(str(error)) from None
        if kept := [f"{each.kind.lower()}/{each.name}" for each in listed if each.kept_by_helm]:
            self._invocation.terminal.notice(f"Helm keeps {listing(kept)}, by its resource policy.")
        wanted = self._resolved(view, [each for each in listed if not each.kept_by_helm])
        versions = {each.kind: each.api_version for each in view.resources.preferred}
        hooks = [
            Ref(versions.get(hook.kind, ""), hook.kind, cluster.namespace, hook.name, None)
            for hook in record.hooks or ()
            if "pre-delete" in (hook.events or ())
        ]
        objects = self._existing(view, wanted)
        foreign = {o.uid: o for o in objects if is_another_releases(view, o, release)}
        own = [each for each in objects if each.uid not in foreign]
        return Targets(own, name, self._helm_uninstall(release), hooks, [*foreign.values()])

    def _resolved(self, view: View, listed: Sequence[Listed]) -> list[_Wanted]:
        namespace, served = view.commands.namespace, view.resources
        from_helm, chosen = self._choice.release is not None, self._invocation.flags["namespace"]
        defined = {each.defines for each in listed}
        wanted = []
        for each in listed:
            group = group_of(each.api_version)
            resource = served.of_kind(each.api_version, each.kind)
            if resource is None and from_helm:
                # A release can be older than the API versions that the cluster serves now.
                resource = next(
                    (r for r in served.preferred if (r.group, r.kind) == (group, each.kind)), None
                )
            if resource is None:
                if gap := served.gap_for(group):
                    raise KstaleError(f"{each.place}: cannot look up {each.kind}: {gap.message}")
                if from_helm or ((group, each.kind) in defined and group not in served.groups):
                    continue  # Its CRD is gone, and so it is too.
                raise UsageError(
                    f"{each.place}: the server has no kind {each.kind} in {each.api_version}"
                )
            if (
                resource.namespaced
                and chosen
                and each.namespace not in (None, chosen)
                and not from_helm
            ):
                raise UsageError(
                    f"{each.place}: its namespace is {each.namespace}, but -n says {chosen}"
                )
            wanted.append((resource, (resource.scope(each.namespace or namespace), each.name)))
        return wanted

    def _existing(self, view: View, wanted: Sequence[_Wanted]) -> list[Object]:
        origin, objects, missing = self._invocation.origin, {}, []
        for (resource, (namespace, name)), found in view.confirm(wanted).items():
            if isinstance(found, Gap):
                raise KstaleError(f"cannot read {resource.name}/{name}: {found.message}")
            if isinstance(found, Missing):
                missing.append((resource, namespace, name))
            else:
                objects[found.uid] = found
        if missing and not self._choice.ignores_missing and self._choice.release is None:
            # A second run goes on where the first one stopped.
            earlier = set[tuple[str, str | None, str]]()
            if objects and origin.dump is None:
                earlier = deleted_by_unfinished_runs(self._invocation.cluster.context.server)
            for resource, namespace, name in missing:
                if (resource.kind, namespace, name) not in earlier:
                    place = f" in namespace {namespace}" if namespace else ""
                    raise KstaleError(
                        f"{resource.name}/{name} does not exist{place} on {origin.title}; "
                        "nothing was deleted. --ignore-not-found skips it."
                    )
        return list(objects.values())

    def _helm_uninstall(self, release: str) -> str:
        flags, cluster = self._invocation.flags, self._invocation.cluster
        words = ["helm", "uninstall", release, "-n", cluster.namespace]
        given: dict[str, Any] = flags | {
            "context": cluster.context.name,
            "server": flags["server"] and cluster.context.server,
        }
        for name, flag in _HELM_FLAGS.items():
            values = given[name] if isinstance(given[name], list) else [given[name]]
            words += [word for value in values if value for word in (flag, value)]
        return join(*words)
