"""Finding the links to and from an object.

Only the types that can have such a link are read.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.graph.declarations import DECLARATIONS, Declaration, by_convention
from kstale.graph.references import Link, Reference, is_missing
from kstale.model.documents import Document
from kstale.model.objects import Object
from kstale.model.resources import Resource
from kstale.model.support.parallel import in_parallel

_Place = tuple[Resource, str | None, str]


class Links:
    """Finds the links between objects. What cannot be read gives none, and a gap in the View."""

    def __init__(self, view: View, more: Iterable[Declaration] = ()) -> None:
        self.view = view
        served = view.resources
        self._declarations = [
            replace(declaration, source=source)
            for declaration in (*DECLARATIONS, *more)
            if (source := served.find(declaration.source.group, declaration.source.plural))
        ]
        # Any custom type can name a Secret, but there can be hundreds of types. Search only those
        # whose objects have finalizers, since their deletion can hang once the Secret is gone.
        held = {obj.resource for obj in view.index.objects.values() if obj.finalizers}
        self._declarations += (
            by_convention(resource) for resource in held if not resource.built_in
        )
        self._incoming: dict[
            tuple[Declaration, str | None], dict[_Place, list[tuple[Object, Reference]]]
        ] = {}
        self._references: dict[tuple[Declaration, str], list[Reference]] = {}

    def into(self, target: Object) -> list[Link]:
        """Return the links from other objects to this one."""
        questions = self._questions_about(target)
        self._read([question for question in questions if question not in self._incoming])
        place = (target.resource, target.namespace, target.name)
        return _merged(
            Link(source, reference.verb, target, reference.optional)
            for question in questions
            for source, reference in self._incoming[question].get(place, ())
        )

    def out_of(self, source: Object) -> list[Link]:
        """Return the links from this object to others that exist."""
        links = []
        for declaration in self._declarations_of(source.resource):
            for reference in self._references_of(declaration, source):
                if (target := self._find(source, reference)) is not None:
                    links.append(Link(source, reference.verb, target, reference.optional))
        return _merged(links)

    def missing_from(self, source: Object) -> list[Reference]:
        """Return an object's required references to objects that do not exist.

        References that were only guessed from field names are left out.
        """
        declared = (
            declaration for declaration in DECLARATIONS if declaration.source == source.resource
        )
        named = (
            reference
            for declaration in declared
            for reference in self._references_of(declaration, source)
        )
        needed = dict.fromkeys(reference for reference in named if not reference.optional)
        return [reference for reference in needed if is_missing(self.view, reference)]

    def _declarations_of(self, resource: Resource) -> list[Declaration]:
        declarations = [
            declaration for declaration in self._declarations if declaration.source == resource
        ]
        if not (declarations or resource.built_in):
            self._declarations += (declarations := [by_convention(resource)])
        return declarations

    def prepare(self, targets: Iterable[Object]) -> None:
        """Read in parallel all that `into` will need for these objects."""
        samples = {(target.resource, target.namespace): target for target in targets}.values()
        questions = dict.fromkeys(
            question for sample in samples for question in self._questions_about(sample)
        )
        self._read([question for question in questions if question not in self._incoming])

    def _questions_about(self, target: Object) -> list[tuple[Declaration, str | None]]:
        return [
            (
                declaration,
                None
                if declaration.crosses_namespaces
                else declaration.source.scope(target.namespace),
            )
            for declaration in self._declarations
            if target.resource in declaration.targets
        ]

    def _read(self, questions: Sequence[tuple[Declaration, str | None]]) -> None:
        view = self.view
        lists = list(dict.fromkeys((declaration.source, scope) for declaration, scope in questions))
        for scope in {scope for _, scope in lists}:
            view.load((resource for resource, place in lists if place == scope), scope)
        occupied = [scope for scope in lists if view.index.has_any(*scope)]
        in_parallel(lambda scope: view.bodies(scope[0], Document, scope[1]), occupied)
        for declaration, scope in questions:
            found = self._incoming[declaration, scope] = defaultdict(list)
            for source in view.index.of_type(declaration.source, scope):
                for reference in self._references_of(declaration, source):
                    found[reference.resource, reference.namespace, reference.name].append(
                        (source, reference)
                    )

    def _references_of(self, declaration: Declaration, source: Object) -> list[Reference]:
        if (declaration, source.uid) not in self._references:
            document = self.view.body(source.resource, Document, source.namespace, source.name)
            found = declaration.find(self.view, document) if isinstance(document, Document) else ()
            self._references[declaration, source.uid] = list(found)
        return self._references[declaration, source.uid]

    def _find(self, source: Object, reference: Reference) -> Object | None:
        view = self.view
        resource = view.resources.find(reference.resource.group, reference.resource.plural)
        if resource is None:
            return None
        if not source.resource.built_in:
            # List and look up, rather than get by name: a field such as clientSecret can hold the
            # password itself, which must not end up in a URL.
            view.load([resource], reference.namespace)
            return view.index.named(resource, reference.namespace, reference.name)
        found = view.object(resource, reference.namespace, reference.name)
        return found if isinstance(found, Object) else None


def _merged(links: Iterable[Link]) -> list[Link]:
    """Keep one link for each source, verb and target. It is optional only if all were."""
    merged: dict[tuple[str, str, str], Link] = {}
    for link in sorted(links, key=lambda link: link.optional):
        merged.setdefault((link.source.uid, link.verb, link.target.uid), link)
    return sorted(merged.values(), key=lambda link: (link.source.order, link.target.order))
