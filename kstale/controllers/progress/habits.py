"""Whether an operator follows the children of a type's objects, and how quickly.

Some operators watch their children, some poll them, and some never look at them again. No API says
which, so this learns it from the objects. The signs are a count in a parent's status that matches
its children, and a status that was written just after a child changed.
"""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable

from kstale.controllers.progress.children import Child
from kstale.controllers.progress.families import Family, Mismatch, Role, Sort
from kstale.controllers.progress.work import Allowance
from kstale.model import statuses
from kstale.model.limits import AT_ONCE, ROUNDING
from kstale.model.resources import Resource

# A change this soon after a parent's edit is seen by the reconcile of that edit, or by its retries.
# It does not show that the operator would notice another.
_SAME_BURST = 10
# A status that is usually written later than this is not written because of the child.
_LONGEST_REACTION = 60
_LONGEST_POLL = 600
# An operator that polls sometimes reacts at once by chance, especially if its children change
# often. So it takes this many prompt reactions to outweigh a late one.
_PROMPT_FOR_EACH_LATE = 7
# The slowest reaction seen may be much shorter than the polling period, so allow three times as
# long, and at least 30 s.
_TIMES_THE_SLOWEST, _SHORTEST_POLL = 3, 30
# It takes three reactions within a second to show that an operator watches. With fewer, a change
# may wait 10 s if one was that quick, and 25 s if the quickest took 2 or 3 s.
_ENOUGH, _IF_SURELY_PROMPT, _IF_FAIRLY_PROMPT = 3, 10, 25
_MAY_POLL = "its operator may only poll"


class Habits:
    """What the families of one type show of their operator."""

    def __init__(self, families: Iterable[Family]) -> None:
        self._delays: dict[Resource, list[float]] = defaultdict(list)
        self._reactions: dict[Role, list[float]] = defaultdict(list)
        self._followed_at: dict[Resource, float] = {}
        self._counted: dict[str, set[Resource]] = defaultdict(set)
        self._guessed: set[str] = set()
        self._miscounted: set[str] = set()
        self._reacted_at: dict[Resource, float] = {}
        self._after_a_rollout: dict[Resource, float] = {}
        """The shortest delay from the end of a Deployment's rollout to its parent's status write.

        Only parents that were never edited count.
        """
        self._in_rounds = Counter[Resource]()
        """How many statuses were written together with others, and not just after a change."""
        families = [family for family in families if family.children]
        self._written_at = Counter(family.written for family in families)
        for family in families:
            if family.written is not None:
                self._learn_delays(family, family.written)
                self._learn_counts(family, family.written)

    @property
    def followed_types(self) -> set[Resource]:
        """The types of child that the operator is shown to follow."""
        by_count = (self._counted[field] for field in self._tracked_fields)
        by_time = (role[0] for role in self._reactions if self._reacts_to(role))
        return set(by_time).union(*by_count)

    def watched_type(self, family: Family, mismatch: Mismatch) -> Resource | None:
        """Return the type whose change the operator has missed. None if it need not follow that."""
        child = mismatch.child
        if child is None:
            # Only the other families can say what its count was of.
            is_tracked = mismatch.field in self._tracked_fields
            return min(self._counted[mismatch.field], key=str) if is_tracked else None
        if mismatch.sort is Sort.COUNT:
            is_shown = self._keeps_count(mismatch)
        elif mismatch.sort is Sort.END and _started_with(family, child):
            is_shown = True
        else:
            # Timing is weak evidence. If a later change was followed, this one may not matter.
            is_followed = mismatch.role is not None and self._reacts_to(mismatch.role)
            is_shown = is_followed and self.last_followed(child.resource) <= child.turned
        return child.resource if is_shown else None

    def usual_delay(self, resource: Resource) -> float | None:
        """Return how long the operator usually takes to follow a child of this type."""
        delays = self._delays[resource]
        return statistics.median_low(delays) if delays else None

    def allowance(self, resource: Resource, since: float | None, last_reaction: float) -> Allowance:
        """Return how long a change to such a child may wait, if the operator is healthy.

        `since` is the time of the change. A `last_reaction` to another child after that shows that
        the watch works, so the operator may poll each object on a timer of its own.
        """
        delays = self._delays[resource]
        late = [delay for delay in delays if delay > AT_ONCE]
        # Any allowance would excuse a change with no timestamp for ever. So for such a change only
        # late reactions count as signs of polling, and statuses written in batches do not.
        signs_of_polling = len(late) + (self._in_rounds[resource] if since else 0)
        if len(delays) - len(late) < _PROMPT_FOR_EACH_LATE * signs_of_polling:
            seconds = max(_SHORTEST_POLL, _TIMES_THE_SLOWEST * max(late, default=0))
            return Allowance(seconds) if late else Allowance(seconds, _MAY_POLL)
        if since is None:
            return Allowance()
        if last_reaction > since:
            return Allowance(_SHORTEST_POLL, _MAY_POLL)
        if sum(delay <= ROUNDING for delay in delays) >= _ENOUGH:
            return Allowance()
        quickest = min([*delays, self._after_a_rollout.get(resource, math.inf)])
        if quickest > AT_ONCE:
            return Allowance(_SHORTEST_POLL, _MAY_POLL)
        return Allowance(
            _IF_SURELY_PROMPT if quickest <= ROUNDING else _IF_FAIRLY_PROMPT, _MAY_POLL
        )

    def last_reaction(self, resource: Resource) -> float:
        """Return when the operator last brought a status in line with a child of this type."""
        return self._reacted_at.get(resource, 0)

    def last_followed(self, resource: Resource) -> float:
        """Return the time of the newest change to such a child that the operator reacted to."""
        return self._followed_at.get(resource, 0)

    @property
    def _tracked_fields(self) -> set[str]:
        return {field for field, types in self._counted.items() if types} - self._miscounted

    def _keeps_count(self, mismatch: Mismatch) -> bool:
        if mismatch.field in self._tracked_fields or (self._tracked_fields and not mismatch.field):
            return True
        is_doubtful = mismatch.field in self._guessed | self._miscounted
        return mismatch.was_right and mismatch.since is not None and not is_doubtful

    def _reacts_to(self, role: Role) -> bool:
        reactions = self._reactions.get(role)
        return reactions is not None and statistics.median_high(reactions) <= _LONGEST_REACTION

    def _learn_delays(self, family: Family, written: float) -> None:
        """Note how long after its children's last change the parent's status was written."""
        edited = max(family.parent.created, family.parent.edited)
        change, role, child = max(
            (
                (_last_change_by(child, written), role, child)
                for role, alike in family.roles.items()
                for child in alike
            ),
            key=lambda candidate: candidate[0],
        )
        is_in_order = not family.mismatches
        if written - edited > AT_ONCE:
            self._note_own_write(family, written, child.resource, change if is_in_order else None)
        rolled_out = max(one.rolled_out for one in family.children)
        if edited == family.parent.created and 0 < rolled_out <= written:
            known = self._after_a_rollout.get(child.resource, math.inf)
            self._after_a_rollout[child.resource] = min(known, written - rolled_out)
        if change < edited or not change:
            return  # The write is the answer to the edit, or came before any change.
        # An answer to an edit changes the child too, which is no sign of a prompt reaction.
        is_an_answer = written - edited <= AT_ONCE and (
            edited > family.parent.created or not child.is_up
        )
        if written - change <= _LONGEST_POLL and is_in_order and not is_an_answer:
            self._delays[child.resource].append(written - change)
        if change - max(edited, child.created) > _SAME_BURST:
            self._reactions[role].append(written - change)
            if written - change <= _LONGEST_REACTION:
                self._followed_at[child.resource] = max(change, self.last_followed(child.resource))

    def _note_own_write(
        self, family: Family, written: float, resource: Resource, change: float | None
    ) -> None:
        """Note a status that was not written in answer to an edit.

        `change` is when the child changed before that, or None if a later change has hidden it.
        """
        edited = max(family.parent.created, family.parent.edited)
        if change is not None and written - edited > _SAME_BURST:
            self._reacted_at[resource] = max(written, self.last_reaction(resource))
        # An operator that polls writes many statuses in one second, some of them late. Any operator
        # does so for objects that were made together.
        is_prompt = change is not None and written - change <= ROUNDING
        is_new = written - family.parent.created <= _SAME_BURST
        if self._written_at[written] > 1 and not (is_prompt or is_new):
            self._in_rounds[resource] += 1

    def _learn_counts(self, family: Family, written: float) -> None:
        if not (family.keepers and family.is_comparable):
            return
        for field, number in family.counts.items():
            if number not in family.true_counts(field):
                # If the count was already wrong when it was written, the field counts something
                # else. That does not follow if the count equals the number of replicas wanted.
                is_old_news = any(keeper.changed >= written for keeper in family.keepers)
                if not is_old_news and not _is_meant(family, number):
                    self._miscounted.add(field)
            elif number and all(keeper.turned <= written for keeper in family.keepers):
                self._counted[field] |= {keeper.resource for keeper in family.keepers}
            elif number:
                self._guessed.add(field)  # It was written before it came true.


def _last_change_by(child: Child, moment: float) -> float:
    """Return the time of a child's last known change, if that was no later than `moment`, or 0."""
    has_news = child.is_up is not None or child.has_ended or child.replicas is not None
    times = (time for time in (child.turned, child.changed) if time <= moment)
    return max(times, default=0) if has_news and child.turned <= moment else 0


def _is_meant(family: Family, number: int) -> bool:
    wanted = (keeper.replicas.wanted for keeper in family.keepers if keeper.replicas)
    return number in (sum(wanted), family.parent.spec.get("replicas"))


def _started_with(family: Family, child: Child) -> bool:
    """Tell whether a run recorded its start once its only child of a type was there."""
    started = statuses.started_at(family.status) or 0
    is_alone = sum(other.resource == child.resource for other in family.children) == 1
    has_workloads = any(keeper.resource != child.resource for keeper in family.keepers)
    return is_alone and not has_workloads and child.created <= started <= child.turned
