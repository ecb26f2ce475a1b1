"""Which objects `finalizers` looks at: some by name, one type, or a whole scope."""

from collections.abc import Sequence

from kstale.cli.invocation import Invocation
from kstale.cli.parsing.objects import type_or_names
from kstale.cluster.view import View
from kstale.diagnose.finalizers.diagnosis import diagnose_named, diagnose_scope
from kstale.model.objects import Object
from kstale.model.reports.finalizers import FinalizersReport
from kstale.model.support.errors import Health, KstaleError, UsageError


class Selection:
    def __init__(
        self,
        invocation: Invocation,
        words: Sequence[str],
        *,
        all_namespaces: bool,
        selector: str | None,
        older_than: float,
        logs: bool,
        ignores_forbidden: bool,
    ) -> None:
        self._invocation = invocation
        self._all_namespaces = all_namespaces
        self._selector = selector
        self._older_than = older_than
        self._logs = logs
        self._ignores_forbidden = ignores_forbidden
        self._type, self.names = type_or_names(words, selector)
        self._named: list[Object] | None = None
        self._not_found: list[str] = []
        if self._type is not None and (not self._type or "," in self._type):
            raise UsageError("finalizers takes one type; with none, it looks at all")

    def diagnose(self, view: View) -> FinalizersReport:
        """Diagnose the selection. From the second call on, a named object may have gone."""
        invocation = self._invocation
        live = invocation.live_questions(logs=self._logs)
        if not self.names:
            only = (
                view.resources.resolve(self._type, invocation.terminal.notice)
                if self._type
                else None
            )
            namespace = invocation.scope(self._all_namespaces)
            report = diagnose_scope(view, namespace, self._older_than, self._selector, live, only)
            report.ignores_forbidden = self._ignores_forbidden
            return report
        if self._named is None:
            self._named = self._look_up(view)
        current = view.current(self._named).values()
        report = diagnose_named(view, [each for each in current if isinstance(each, Object)], live)
        # A person has read these on stderr.
        report.notes += () if invocation.for_people else self._not_found
        return report

    def _look_up(self, view: View) -> list[Object]:
        """Find the named objects. As in kubectl, one wrong name does not stop the others."""
        invocation = self._invocation
        found, failures = invocation.look_up(view, self.names, all_namespaces=self._all_namespaces)
        if not found:
            raise KstaleError("\nerror: ".join(each.message for each in failures))
        for each in failures:
            invocation.terminal.tell(f"error: {each.message}")
        self._not_found = [each.message for each in failures]
        return found

    def overall(self, health: Health) -> Health:
        """Return the final health, which is at best unknown if some name was not found."""
        return Health.UNKNOWN if self._not_found and health is Health.OK else health
