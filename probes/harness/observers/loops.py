"""Watches the user's loops, and caps those that would run too long."""

import contextlib
import dataclasses
import functools
import itertools
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from types import FrameType
from typing import Any

from .. import user_frames
from ..protocol import Cap, LoopFacts, TrialPlan
from ..source_spans import LoopShape, names_in
from ..values import kind_of
from .gates import Circuits, is_staged, is_traced
from .loop_pace import FEWEST_ITERATIONS, ONE_STEP_SECONDS, RECURRENCES, Entry, Pacing
from .phases import Phases

# Loops without circuit work run unwatched after this many iterations, so that they keep their speed.
IDLE_ITERATIONS = 2000
# From this many on, such a loop is reported.
LONG_ITERATIONS = 256
# Lists that a cut loop fills are padded to their full length, up to this one, for the code after it.
LONGEST_PADDING = 200_000


def _finish_pending_work() -> None:
    if jax := sys.modules.get("jax"):
        jax.block_until_ready([array for array in jax.live_arrays() if not array.is_deleted()])


def length_of(iterable: Any) -> int | None:
    if isinstance(iterable, Sized):
        return len(iterable) if getattr(iterable, "ndim", 1) else None
    if type(iterable) in (enumerate, zip):
        parts = iterable.__reduce__()[1][: 1 if type(iterable) is enumerate else None]
        lengths = [length for part in parts if (length := length_of(part)) is not None]
        return min(lengths, default=None)
    if hasattr(iterable, "__length_hint__"):
        return int(iterable.__length_hint__())
    # An array's iterator tells its array; JAX's is a generator, whose frame does.
    frame = getattr(iterable, "gi_frame", None)
    if frame is not None and user_frames.module_of(frame) == "jax":
        array = frame.f_locals.get("self", frame.f_locals.get(".0"))
        return length_of(array) if array is not None else None
    return None


class Loops(Pacing):
    def __init__(
        self,
        plan: TrialPlan,
        circuits: Circuits,
        phases: Phases,
        work_done: Callable[[], int],
        on_cut: Callable[[], None],
    ) -> None:
        super().__init__(plan, phases)
        self.on_cut = on_cut
        self.circuits = circuits
        self.work_done = work_done
        self.shapes: list[LoopShape] = []
        self.appended: list[list[str]] = []
        self.has_padded = False
        self.left_out: dict[int, int] = {}  # by comprehension: iterations that its last run left out

    def register(self, shape: LoopShape) -> int:
        cap = next((cap for cap in self.plan.caps if cap.site == shape.site), None)
        self.shapes.append(shape)
        self.facts.append(LoopFacts(shape.site, cap=cap))
        self.appended.append(shape.appended)
        return len(self.shapes) - 1

    def iterate(self, index: int, iterable: Iterable[Any]) -> Iterable[Any]:
        facts = self.facts[index]
        if facts.iterations > IDLE_ITERATIONS and not (facts.working or facts.cap):
            return iterable
        total = length_of(iterable)
        return self._iterations(index, iter(iterable), total, sys._getframe(1))

    def _iterations(self, index: int, items: Iterator[Any], total: int | None, frame: FrameType) -> Iterator[Any]:
        with self._entered(index, total, frame) as entry:
            # Asked before the next item is drawn, so that a cut consumes nothing.
            while self._goes_on(entry):
                if entry.iterations > IDLE_ITERATIONS and not (entry.facts.working or entry.facts.cap):
                    yield from items
                for item in itertools.islice(items, 1):
                    entry.iterations += 1
                    yield item
                    break
                else:
                    return
            self.left_out[index] = (entry.total or entry.iterations) - entry.iterations

    @contextlib.contextmanager
    def repeat(self, index: int) -> Iterator[Callable[[Any], bool]]:
        frame = sys._getframe(2)
        shape, facts = self.shapes[index], self.facts[index]
        if not facts.entries:
            values = [user_frames.lookup(frame, name) for name in names_in(shape.head)]
            facts.bound = repr([value for value in values if type(value) in (int, float)])
        with self._entered(index, None, frame) as entry:

            def again(condition: Any) -> bool:
                goes_on = bool(condition) and self._goes_on(entry)
                entry.iterations += goes_on
                return goes_on

            yield again

    def minimize(self, index: int, minimize: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Run SciPy's `minimize` as a loop. A cut stops it through its callback, so its result is a real one."""
        facts, theirs = self.facts[index], kwargs.get("callback")
        if str(kwargs.get("method")).lower() == "tnc":  # its callback cannot stop it
            return minimize(*args, **kwargs)
        if not facts.entries:
            limits = dict(kwargs.get("options") or {}, tol=kwargs.get("tol"))
            facts.bound = repr({name: x for name, x in sorted(limits.items()) if type(x) in (int, float)})
        with self._entered(index, None, sys._getframe(1)) as entry:
            most = (kwargs.get("options") or {}).get("maxiter")
            entry.length = most if type(most) is int else None

            def callback(*given: Any, **named: Any) -> Any:
                answer = theirs(*given, **named) if theirs else None
                entry.iterations += 1
                if not self._goes_on(entry):
                    raise StopIteration
                return answer

            self._goes_on(entry)
            # SciPy chooses by a callback's signature what to pass to it.
            return minimize(*args, **kwargs | {"callback": functools.wraps(theirs)(callback) if theirs else callback})

    def padded(self, index: int, results: list[Any]) -> list[Any]:
        self._pad(results, 0, self.left_out.pop(index, 0))
        return results

    def _pad(self, values: list[Any], start: int, missing: int) -> None:
        """Repeat the values from `start` on in turn, so that neighbours differ and the last one is still the last."""
        if self.plan.pad and 0 < missing <= LONGEST_PADDING and (real := values[start:]):
            values.extend((real * (missing // len(real) + 1))[-missing:])
            self.has_padded = True

    @contextlib.contextmanager
    def _entered(self, index: int, total: int | None, frame: FrameType) -> Iterator[Entry]:
        facts, traced = self.facts[index], is_traced()
        if not facts.entries:
            facts.total, facts.inside = total, [outer.facts.site for outer in self.active]
        facts.entries += 1
        facts.traced |= traced
        facts.staged |= traced and is_staged()
        lists = [user_frames.lookup(frame, name) for name in self.appended[index]]
        lengths = [(value, len(value)) for value in lists if type(value) is list]
        gate = len(self.circuits.log)
        shape = self.shapes[index]
        # A generator ends with the loop that draws from it. A timed trial does not watch that one, and has the cap.
        ends_early = shape.can_end_early or (shape.yields and any(x.shape.can_end_early for x in self.active[-1:]))
        ends_early |= facts.cap is not None and facts.cap.total is None and not self.plan.observe
        entry = Entry(
            shape,
            facts,
            frame,
            total,
            None if ends_early else total,
            traced,
            self.work_done(),
            gate,
            lengths,
            self._mark(0),
        )
        if facts.cap and facts.cap.lowered and total == facts.cap.iterations:
            entry.total = facts.cap.total
        self.active.append(entry)
        try:
            yield entry
        finally:
            self.active[:] = [other for other in self.active if other is not entry]
            facts.iterations += entry.iterations
            facts.working |= self.work_done() > entry.work_before
            facts.gates += len(self.circuits.log) - gate
            facts.seconds += time.perf_counter() - entry.start.real

    def _goes_on(self, entry: Entry) -> bool:
        """Decide, between two iterations, whether the loop makes another."""
        # So as not to slow tiny iterations, a timed trial looks at only 16 of them each time that their number doubles.
        cap, stride = entry.facts.cap, 1 << max(0, entry.iterations.bit_length() - 5)
        if cap and not self.plan.observe and entry.iterations % stride and entry.iterations != cap.iterations:
            return True
        facts, staging = entry.facts, self.phases.staging_seconds + self.skipped_staging
        if entry.iterations > 1 and staging > entry.staging:
            entry.stagings[entry.iterations] = staging - entry.staging
        entry.staging = staging
        for outer in self.active if entry.iterations == 1 and not entry.traced else ():
            if outer is not entry and outer.first_staging is None and self.work_done() > entry.work_before:
                outer.first_staging = staging
        if self.plan.observe:
            self._note_iteration(entry)
        if cap and cap.lowered and entry.iterations and not entry.traced:
            self._follow_lowered(entry)
            return True
        if entry.traced or entry.iterations == entry.length or not entry.iterations:
            return True
        if not self.plan.observe:
            return not self._cut_for_timing(entry)
        if cap is None and facts.working and self._runs_too_long(entry):
            cap = Cap(facts.site, entry.iterations, facts.entries, entry.total)
        elif cap and self._has_become_slower(entry, cap):
            earlier = (*cap.earlier, (cap.entry, cap.iterations))
            cap = Cap(facts.site, entry.iterations, facts.entries, entry.total, earlier=earlier)
        if cap is None or not cap.stops(facts.entries, entry.iterations):
            return True
        facts.cap = dataclasses.replace(cap, total=entry.total)
        self._cut(entry)
        return False

    def _follow_lowered(self, entry: Entry) -> None:
        """Let a loop whose length was lowered run to its end, and project the rest from there."""
        is_last = entry.iterations == entry.length
        if not self.plan.observe and (is_last or entry.iterations & (entry.iterations - 1) == 0):
            _finish_pending_work()
            entry.marks.append(self._mark(entry.iterations))
        if is_last:
            self._project(entry)

    def _note_iteration(self, entry: Entry) -> None:
        facts, log = entry.facts, self.circuits.log
        if entry.iterations:
            facts.working |= self.work_done() > entry.work_before
            structure = log[entry.iteration_gate :]
            # A jitted layer applies its gates only on the iteration that traces it.
            if structure or self.work_done() == entry.iteration_work:
                facts.uniform &= entry.structure in (None, structure)
                entry.structure = structure
            if entry.iterations & (entry.iterations - 1) == 0:
                entry.marks.append(self._mark(entry.iterations))
        if entry.iterations == 1 and (facts.working or facts.staged) and not facts.variables:
            values = {name: user_frames.lookup(entry.frame, name) for name in entry.shape.names}
            facts.variables = {name: kind_of(v) for name, v in values.items() if v is not user_frames.MISSING}
        entry.iteration_gate, entry.iteration_work = len(log), self.work_done()

    def _cut_for_timing(self, entry: Entry) -> bool:
        """Each side is cut by its own clock: one that works in batches has no even pace to share."""
        cap = entry.facts.cap
        if cap is None:
            return False
        if entry.iterations & (entry.iterations - 1) == 0:
            _finish_pending_work()
            entry.marks.append(self._mark(entry.iterations))
        is_slow = cap.iterations <= RECURRENCES
        if entry.total is not None:
            enough = entry.iterations >= min(cap.iterations, FEWEST_ITERATIONS) and self._has_pace(entry, is_slow)
            enough |= (
                cap.iterations == entry.iterations == 1 and entry.marks[0].real - entry.start.real > ONE_STEP_SECONDS
            )
        else:  # both sides are timed for the same iterations: those that the profile has seen happen
            is_known = entry.facts.entries == cap.entry and entry.iterations >= FEWEST_ITERATIONS
            enough = entry.iterations >= cap.iterations or (is_known and self._has_pace(entry, is_slow))
        if enough:
            _finish_pending_work()
            self._cut(entry, known_iterations=cap.iterations)
        return enough

    def _cut(self, entry: Entry, known_iterations: int = 0) -> None:
        self.on_cut()
        missing = self._project(entry, known_iterations)
        for values, before in entry.lengths:
            per_iteration, uneven = divmod(len(values) - before, entry.iterations)
            if not uneven and entry.total is not None:
                self._pad(values, before, per_iteration * missing)

    def note_padded_cut(self, skipped_seconds: float) -> None:
        """Note that a compiled loop was cut."""
        self.cut = self.has_padded = True
        self.skipped_seconds += skipped_seconds
        self.on_cut()

    def report(self) -> list[LoopFacts]:
        for entry in self.active:  # still running at the deadline
            entry.facts.iterations += entry.iterations
            entry.facts.seconds += time.perf_counter() - entry.start.real
        return [facts for facts in self.facts if facts.entries and (facts.working or facts.cap)]

    def idle(self) -> list[LoopFacts]:
        """Return the loops without circuit work that may still take time: long ones, and those that a jit unrolls."""
        idle = [facts for facts in self.facts if not (facts.working or facts.cap)]
        return [facts for facts in idle if facts.staged or facts.iterations >= LONG_ITERATIONS]
