"""An operator of Widgets under churn, played through second by second and then read at any time.

Each Widget has a Deployment. Users edit, add and remove Widgets, and Pods fail and recover.
"""

import copy
import math
import random
from dataclasses import dataclass

from tests.unit.controllers.parts import wrote
from tests.unit.in_memory import NOW, ago, view_of
from tests.unit.lag import families

_STEPS_A_SECOND = 4
_LASTING, _MOST_PASSING = 4, 3


@dataclass(frozen=True)
class Temper:
    delay: float = 0
    """The seconds that the operator takes over a new object or an edit."""
    period: float | None = 0
    """How often it looks at the Deployments. With 0 it watches them; with None, never."""
    is_in_rounds: bool = True
    """Whether it polls all objects together, or each on a timer of its own."""


@dataclass
class _Widget:
    name: str
    created: float
    edited: float
    replicas: int = 1
    generation: int = 1
    noticed: float | None = None
    # What the operator has written, and when it last looked at the Deployment.
    observed: int = 0
    count: int = 0
    written: float = 0
    polled: float = -math.inf
    # Its Deployment, and the time at which a Pod that is not ready will be.
    made: float = 0
    applied: float = 0
    rolled_out: float = 0
    wanted: int = 0
    ready: int = 0
    changed: float = 0
    turned: float = 0
    recovers: float = 0


class Simulation:
    """`every` is the mean time between two edits of a Widget, and between two of its failures.

    From `blind_from` on, the operator misses the changes to the type in `blind_to`.
    """

    def __init__(self, temper, seed, every, seconds, blind_to=None, blind_from=math.inf):
        self._temper, self._chance, self._every = temper, random.Random(seed), every
        self._blind_to, self._blind_from = blind_to, blind_from
        self._widgets = [_Widget(f"w{number}", 0, 0) for number in range(_LASTING)]
        self._moments = []
        for step in range(seconds * _STEPS_A_SECOND):
            self._step(step / _STEPS_A_SECOND)
            self._moments.append([copy.copy(widget) for widget in self._widgets])

    def view(self, start, fake_clock):
        """The cluster at `start`. A fresh View of it is as much later as the clock has moved."""
        began = fake_clock.elapsed

        def reading():
            time = start + fake_clock.elapsed - began
            widgets = self._moments[int(time * _STEPS_A_SECOND)]
            bodies = (body for widget in widgets for body in self._bodies_of(widget))
            view = view_of(*bodies, *families.installation(), now=NOW + time)
            view.fresh, view.now = reading, lambda: NOW + start + fake_clock.elapsed - began
            return view

        return reading()

    def _step(self, now):
        if self._happens(self._every / 2):
            self._widgets.append(_Widget(f"at-{now}", now, now))
            del self._widgets[_LASTING:-_MOST_PASSING]
        for widget in self._widgets:
            replicas = self._chance.randint(1, 3)
            if self._happens(self._every) and replicas != widget.replicas:
                widget.replicas, widget.edited = replicas, now
                widget.generation += 1
            self._run_its_pods(widget, now)
            self._reconcile(widget, now)

    def _happens(self, every):
        return self._chance.random() < 1 / (every * _STEPS_A_SECOND)

    def _run_its_pods(self, widget, now):
        ready = widget.wanted if now >= widget.recovers else min(widget.ready, widget.wanted)
        if ready and self._happens(self._every):
            ready, widget.recovers = ready - 1, now + self._chance.expovariate(1 / 8)
        if ready != widget.ready:
            if (ready > 0) != (widget.ready > 0):
                widget.turned = now
            widget.ready, widget.changed = ready, now
            if ready == widget.wanted and not widget.rolled_out:
                widget.rolled_out = now

    def _reconcile(self, widget, now):
        temper, before = self._temper, (widget.observed, widget.count)
        blind_to = self._blind_to if now >= self._blind_from else None
        if widget.observed != widget.generation and blind_to != "widgets":
            widget.noticed = now if widget.noticed is None else widget.noticed
            if now - widget.noticed < temper.delay:
                return
            if not widget.observed:
                widget.made = widget.turned = now
            widget.observed, widget.noticed = widget.generation, None
            widget.wanted, widget.recovers = widget.replicas, now + 1
            widget.applied = widget.changed = now
        if self._is_due(widget, now) and blind_to != "deployments":
            widget.count, widget.polled = widget.ready, now
        if before != (widget.observed, widget.count) and widget.observed:
            widget.written = now

    def _is_due(self, widget, now):
        period = self._temper.period
        if period and self._temper.is_in_rounds:
            return now % period == 0
        return period is not None and now - widget.polled >= period

    def _bodies_of(self, widget):
        parent = families.new(widget.name, -widget.created)
        metadata = parent["metadata"]
        metadata["generation"] = widget.generation
        metadata["managedFields"] = [wrote("kubectl", -widget.edited, "spec")]
        if not widget.observed:
            return [parent]
        metadata["managedFields"].append(wrote("op", -widget.written, "status.phase"))
        parent["status"] = {"observedGeneration": widget.observed, "phase": "Ready"}
        if self._temper.period is not None:
            phase = "Ready" if widget.count else "Pending"
            parent["status"] |= {"readyReplicas": widget.count, "phase": phase}
        child = families.deployment(
            parent, widget.ready, -widget.changed, widget.wanted, born=-widget.made
        )
        child["metadata"]["managedFields"].append(wrote("op", -widget.applied, "spec"))
        child["status"]["conditions"][0]["lastTransitionTime"] = ago(-widget.turned)
        if widget.rolled_out:
            families.rolled_out(child, -widget.rolled_out)
        return [parent, child]
