"""Where `owners tree` begins: at named objects, at those of a type or a label, or everywhere."""

from collections.abc import Sequence

from kstale.cli.invocation import Invocation, NotFound
from kstale.cluster.selecting import readable_matches
from kstale.cluster.view import View
from kstale.model.reports.owners import Roots
from kstale.model.resources import CONFIG_MAPS, Resource
from kstale.model.support.errors import UsageError
from kstale.model.support.parallel import in_parallel
from kstale.model.support.wording import listing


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
            lambda each: readable_matches(view, each, each.scope(namespace), self._selector), types
        )
        found = {each.uid: each for listed in lists for each in listed}.values()
        view.index.add(found)
        wanted = listing(each.plural for each in types) if self._types else "objects"
        if self._selector:
            wanted += f" with the labels {self._selector}"
        return Roots(
            sorted(found, key=lambda each: each.order),
            selection=wanted,
            namespace=namespace if any(each.namespaced for each in types) else None,
        )

    def _types_to_list(self, view: View, namespace: str | None) -> list[Resource]:
        if self._types:
            try:
                return view.resources.resolve_all(self._types, self._invocation.terminal.notice)
            except UsageError as error:
                raise UsageError(f"{error}\nTo name an object, write TYPE/NAME.") from None
        view.scan(namespace)
        present = [each for each in view.resources.preferred if view.index.has_any(each, namespace)]
        # With nothing there, one list still catches a selector that does not parse.
        return present or [CONFIG_MAPS]
