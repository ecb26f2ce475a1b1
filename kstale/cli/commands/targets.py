"""Which objects a command is aimed at: by name, by label or type, in a manifest or in a release."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from kstale.change.deletion.manifests import Listed, parse_manifest, read_manifests
from kstale.cli.invocation import Invocation, NotFound
from kstale.cli.parsing.values import split_arguments
from kstale.cluster.helm_records import read_release
from kstale.cluster.listing import readable_matches, select_matches
from kstale.cluster.view import View
from kstale.model.gaps import Gap, Missing
from kstale.model.helm import Release
from kstale.model.objects import Object
from kstale.model.reports.owners import Roots
from kstale.model.resources import CONFIG_MAPS, Resource, group_of
from kstale.model.support.errors import KstaleError, UsageError
from kstale.model.support.parallel import in_parallel
from kstale.model.support.wording import listing

Wanted = tuple[Resource, tuple[str | None, str]]


class Choice(Struct, frozen=True):
    words: Sequence[str]
    selector: str | None
    every: bool
    files: Sequence[str]
    recursive: bool
    release: str | None
    purpose: str = "delete"
    """It completes "name what to"."""
    all_namespaces: bool = False

    @classmethod
    def to_read(
        cls,
        words: Sequence[str] | None,
        selector: str | None,
        files: Sequence[str] | None,
        release: str | None,
        *,
        every: bool,
        recursive: bool,
        all_namespaces: bool,
        purpose: str,
    ) -> "Choice":
        """Return the choice of a command that only reads, where a bare type means all of it."""
        words = words or ()
        every |= len(words) == 1 and "/" not in words[0] and selector is None
        return cls(words, selector, every, files or (), recursive, release, purpose, all_namespaces)

    def __post_init__(self) -> None:
        by_type = self.selector is not None or self.every
        if sum([bool(self.words) or by_type, bool(self.files), self.release is not None]) > 1:
            raise UsageError("name objects, or pass -f, or --release, but only one of them")
        if not (self.words or self.files or self.release is not None):
            example = "pods --all" if by_type else "deployment/web"
            raise UsageError(f"name what to {self.purpose}, such as {example}")
        if by_type and (len(self.words) > 1 or "/" in self.words[0]):
            raise UsageError("-l and --all take a type, and no names")
        if self.selector is not None and (self.every or not self.selector.strip()):
            raise UsageError("pass a selector that is not empty, or --all, but not both")
        if self.all_namespaces and not by_type:
            raise UsageError("-A goes with a type; to name an object, pass its namespace with -n")
        if self.recursive and not self.files:
            raise UsageError("-R goes with -f")
        if self.release is not None and not re.fullmatch("[a-z0-9][-a-z0-9.]*", self.release):
            raise UsageError(f"--release: {self.release!r} cannot be the name of a release")

    def names(self) -> list[tuple[str, str]]:
        """Return pairs of a type and a name. `a,b NAME` means NAME of each type."""
        if not self.words or self.every or self.selector is not None:
            return []
        first, *names = self.words
        if "/" in first or not names:
            return split_arguments(self.words)
        return [pair for kind in first.split(",") for pair in split_arguments([kind, *names])]


class Found(Struct):
    objects: list[Object] = []
    name: str | None = None
    """What to call them, where they were not named one by one."""
    missing: list[Wanted] = []
    unreadable: list[tuple[str, Gap]] = []
    """Each with what could not be done, such as "cannot list pods"."""
    unserved: list[Listed] = []
    """The server has no such kind."""
    release: Release | None = None
    release_records: Sequence[Object] = ()
    """Oldest first."""
    kept_by_helm: list[Listed] = []
    entries: dict[Wanted, Listed] = {}
    """Each object as its manifest has it."""


class TargetFinder:
    def __init__(self, invocation: Invocation, choice: Choice) -> None:
        """Read any files now, so that a mistake in one is found before the cluster is asked."""
        self._invocation = invocation
        self.choice = choice
        self._names = choice.names()
        self._listed = (
            read_manifests(choice.files, recursive=choice.recursive) if choice.files else []
        )

    def find(self, view: View, *, with_kept: bool = True) -> Found:
        """Find the chosen objects. Raises NoRelease if a release does not exist.

        `with_kept` includes the objects that an uninstall of the release would leave behind.
        """
        choice = self.choice
        if choice.release is not None:
            return self._of_release(view, choice.release, with_kept)
        if choice.files:
            origins = listing("stdin" if path == "-" else path for path in choice.files)
            return self._listed_in(view, self._listed, f"the objects in {origins}")
        if choice.selector is not None or choice.every:
            return self._by_type(view)
        resolve, notice = view.resources.resolve, self._invocation.terminal.notice
        pairs = [(resolve(kind, notice), name) for kind, name in self._names]
        namespace = view.commands.namespace
        return _look_up(
            view, [(resource, (resource.scope(namespace), name)) for resource, name in pairs], None
        )

    def _by_type(self, view: View) -> Found:
        choice, found = self.choice, Found()
        namespace = None if choice.all_namespaces else view.commands.namespace
        types = view.resources.resolve_all(choice.words[0], self._invocation.terminal.notice)
        objects: dict[str, Object] = {}
        for resource in types:
            listed = select_matches(view, resource, resource.scope(namespace), choice.selector)
            if isinstance(listed, Gap):
                found.unreadable.append((f"cannot list {resource.name}", listed))
            else:
                objects |= {obj.uid: obj for obj in listed}
        found.objects = list(objects.values())
        view.index.add(found.objects)
        which = choice.words[0]
        if choice.purpose != "delete":
            which = listing(resource.plural for resource in types)
        found.name = f"all {which}" if choice.purpose == "delete" else f"the {which}"
        if choice.selector:
            found.name = f"the {which} that match {choice.selector}"
        if any(resource.namespaced for resource in types):
            found.name += f" in {namespace or 'the cluster'}"
        return found

    def _of_release(self, view: View, release: str, with_kept: bool) -> Found:
        stored, record = read_release(self._invocation.cluster, release)
        name = f"the release {release}"
        try:
            listed = parse_manifest(record.manifest, f"the manifest of {name}", is_helms=True)
        except UsageError as error:
            raise KstaleError(str(error)) from None
        wanted = [entry for entry in listed if with_kept or not entry.kept_by_helm]
        found = self._listed_in(view, wanted, name)
        found.release_records = stored
        found.release, found.kept_by_helm = (
            record,
            [entry for entry in listed if entry.kept_by_helm],
        )
        return found

    def _listed_in(self, view: View, listed: Sequence[Listed], name: str) -> Found:
        namespace, served = view.commands.namespace, view.resources
        from_helm, chosen = self.choice.release is not None, self._invocation.flags["namespace"]
        defined = {entry.defines for entry in listed}
        wanted, unserved = dict[Wanted, Listed](), []
        for entry in listed:
            group = group_of(entry.api_version)
            resource = served.of_kind(entry.api_version, entry.kind)
            if resource is None and from_helm:
                # A release can be older than the API versions that the cluster serves now.
                resource = next(
                    (
                        other
                        for other in served.preferred
                        if (other.group, other.kind) == (group, entry.kind)
                    ),
                    None,
                )
            if resource is None:
                if gap := served.gap_for(group):
                    raise KstaleError(f"{entry.place}: cannot look up {entry.kind}: {gap.message}")
                has_gone_with_its_crd = (
                    group,
                    entry.kind,
                ) in defined and group not in served.groups
                if from_helm or has_gone_with_its_crd or self.choice.purpose != "delete":
                    unserved.append(entry)
                    continue
                raise UsageError(
                    f"{entry.place}: the server has no kind {entry.kind} in {entry.api_version}"
                )
            if (
                resource.namespaced
                and chosen
                and entry.namespace not in (None, chosen)
                and not from_helm
            ):
                raise UsageError(
                    f"{entry.place}: its namespace is {entry.namespace}, but -n says {chosen}"
                )
            wanted[resource, (resource.scope(entry.namespace or namespace), entry.name)] = entry
        return replace(_look_up(view, list(wanted), name), unserved=unserved, entries=wanted)


def _look_up(view: View, wanted: Sequence[Wanted], name: str | None) -> Found:
    found, objects = Found(name=name), {}
    for (resource, place), answer in view.confirm(wanted).items():
        if isinstance(answer, Gap):
            found.unreadable.append((f"cannot read {resource.name}/{place[1]}", answer))
        elif isinstance(answer, Missing):
            found.missing.append((resource, place))
        else:
            objects[answer.uid] = answer
    found.objects = list(objects.values())
    return found


# Where `owners tree` begins: at named objects, at those of a type or a label, or everywhere.


class RootFinder:
    def __init__(
        self,
        invocation: Invocation,
        types: str | None,
        names: Sequence[tuple[str, str]],
        selector: str | None,
        *,
        all_namespaces: bool,
    ) -> None:
        self._invocation = invocation
        self._selector = selector
        self._all_namespaces = all_namespaces
        self._types, self._names = types, names
        self.not_found: list[NotFound] = []
        """The names that `find` had to leave out."""

    def find(self, view: View) -> Roots | None:
        """Return the objects to start from, or None to draw every tree."""
        invocation = self._invocation
        if self._names:
            objects, self.not_found = invocation.look_up(
                view, self._names, all_namespaces=self._all_namespaces
            )
            return Roots(objects)
        if self._types is None and self._selector is None:
            return None
        namespace = invocation.scope(self._all_namespaces)
        types = self._types_to_list(view, namespace)
        lists = in_parallel(
            lambda resource: readable_matches(
                view, resource, resource.scope(namespace), self._selector
            ),
            types,
        )
        found = {obj.uid: obj for listed in lists for obj in listed}.values()
        view.index.add(found)
        wanted = listing(resource.plural for resource in types) if self._types else "objects"
        if self._selector:
            wanted += f" with the labels {self._selector}"
        return Roots(
            sorted(found, key=lambda obj: obj.order),
            selection=wanted,
            namespace=namespace if any(resource.namespaced for resource in types) else None,
        )

    def _types_to_list(self, view: View, namespace: str | None) -> list[Resource]:
        if self._types:
            try:
                return view.resources.resolve_all(self._types, self._invocation.terminal.notice)
            except UsageError as error:
                raise UsageError(f"{error}\nTo name an object, write TYPE/NAME.") from None
        view.scan(namespace)
        present = [
            resource
            for resource in view.resources.preferred
            if view.index.has_any(resource, namespace)
        ]
        # With nothing there, one list still catches a selector that does not parse.
        return present or [CONFIG_MAPS]
