"""Watches the user's loops, and caps those that would run too long."""

import contextlib
import itertools
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from . import usercode
from .circuits import Circuits, is_staged, is_traced
from .phases import Phases
from .records import Cap, LoopFacts, Plan
from .sites import LoopShape, names_in
from .values import kind_of

# A loop is cut only once its pace is known: after this many trips and seconds beyond the first trip.
FEWEST_TRIPS = 3
SHORTEST_SAMPLE_SECONDS = 1.5
# Staging above this share of the sample counts as the pace only if it recurs: on so many trips after the first,
# or one fewer where trips are slow, and with no trip that has more than this share of it.
STAGING_SHARE = 0.1
RECURRENCES = 3
ONE_TRIPS_SHARE = 0.7
# An inner loop is left whole while the rest of it needs less than this share of the allowance.
INNER_SHARE = 1 / 8
# Loops without circuit work run unwatched after this many trips, so that they keep their speed.
IDLE_TRIPS = 2000
# Lists that a cut loop fills are padded to their full length, up to this one, for the code after it.
LONGEST_PADDING = 200_000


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
    if frame is not None and usercode.module_of(frame) == "jax":
        array = frame.f_locals.get("self", frame.f_locals.get(".0"))
        return length_of(array) if array is not None else None
    return None


def _finish_pending_work() -> None:
    if jax := sys.modules.get("jax"):
        jax.block_until_ready([array for array in jax.live_arrays() if not array.is_deleted()])


@dataclass(frozen=True)
class _Mark:
    """The clocks after some trips. The projected ones count what inner caps left out."""

    trips: int
    real: float
    projected: float
    projected_staging: float


@dataclass
class _Entry:
    """One run of a loop, from its first trip to its last."""

    shape: LoopShape
    facts: LoopFacts
    frame: FrameType
    total: int | None
    traced: bool
    work_before: int
    first_gate: int
    lengths: list[tuple[list[Any], int]]
    started: float = field(default_factory=time.perf_counter)
    trips: int = 0
    trip_gate: int = 0
    trip_work: int = 0
    structure: list[int] | None = None
    marks: list[_Mark] = field(default_factory=list)
    staging: float = 0.0  # the clock of staging, after the last trip
    stagings: dict[int, float] = field(default_factory=dict)  # seconds, by trip after the first


class Loops:
    def __init__(self, plan: Plan, circuits: Circuits, phases: Phases, work_done: Callable[[], int]) -> None:
        self.plan = plan
        self.circuits = circuits
        self.phases = phases
        self.work_done = work_done
        self.shapes: list[LoopShape] = []
        self.facts: list[LoopFacts] = []
        self.appended: list[list[str]] = []
        self.active: list[_Entry] = []
        self.started = time.perf_counter()
        self.skipped_seconds = self.skipped_staging = 0.0
        self.cut = False
        self.left_out: dict[int, int] = {}  # by comprehension: trips that its last run left out

    def register(self, shape: LoopShape) -> int:
        cap = next((cap for cap in self.plan.caps if cap.site == shape.site), None)
        self.shapes.append(shape)
        self.facts.append(LoopFacts(shape.site, cap=cap))
        self.appended.append(shape.appended)
        return len(self.shapes) - 1

    def iterate(self, index: int, iterable: Iterable[Any]) -> Iterable[Any]:
        facts = self.facts[index]
        if facts.trips > IDLE_TRIPS and not (facts.working or facts.cap):
            return iterable
        total = length_of(iterable)
        return self._trips(index, iter(iterable), total, sys._getframe(1))

    def _trips(self, index: int, items: Iterator[Any], total: int | None, frame: FrameType) -> Iterator[Any]:
        with self._entered(index, total, frame) as entry:
            # Asked before the next item is drawn, so that a cut consumes nothing.
            while self._goes_on(entry):
                if entry.trips > IDLE_TRIPS and not (entry.facts.working or entry.facts.cap):
                    yield from items
                for item in itertools.islice(items, 1):
                    entry.trips += 1
                    yield item
                    break
                else:
                    return
            self.left_out[index] = (total or entry.trips) - entry.trips

    @contextlib.contextmanager
    def repeat(self, index: int) -> Iterator[Callable[[Any], bool]]:
        frame = sys._getframe(2)
        shape, facts = self.shapes[index], self.facts[index]
        if not facts.entries:
            values = [usercode.lookup(frame, name) for name in names_in(shape.head)]
            facts.bound = repr([value for value in values if type(value) in (int, float)])
        with self._entered(index, None, frame) as entry:

            def again(condition: Any) -> bool:
                goes_on = bool(condition) and self._goes_on(entry)
                entry.trips += goes_on
                return goes_on

            yield again

    def padded(self, index: int, results: list[Any]) -> list[Any]:
        missing = self.left_out.pop(index, 0)
        return results + results[-1:] * missing if missing <= LONGEST_PADDING else results

    @contextlib.contextmanager
    def _entered(self, index: int, total: int | None, frame: FrameType) -> Iterator[_Entry]:
        facts, traced = self.facts[index], is_traced()
        if not facts.entries:
            facts.total = total
        facts.entries += 1
        facts.traced |= traced
        facts.staged |= traced and is_staged()
        lists = [usercode.lookup(frame, name) for name in self.appended[index]]
        lengths = [(value, len(value)) for value in lists if type(value) is list]
        gate = len(self.circuits.log)
        entry = _Entry(self.shapes[index], facts, frame, total, traced, self.work_done(), gate, lengths)
        self.active.append(entry)
        try:
            yield entry
        finally:
            self.active[:] = [other for other in self.active if other is not entry]
            facts.trips += entry.trips
            facts.working |= self.work_done() > entry.work_before
            facts.gates += len(self.circuits.log) - gate
            facts.seconds += time.perf_counter() - entry.started

    def _goes_on(self, entry: _Entry) -> bool:
        """Called between trips."""
        facts, staging = entry.facts, self.phases.staging_seconds + self.skipped_staging
        if entry.trips > 1 and staging > entry.staging:
            entry.stagings[entry.trips] = staging - entry.staging
        entry.staging = staging
        if self.plan.observe:
            self._note_trip(entry)
        if entry.traced or entry.trips == entry.total or not entry.trips:
            return True
        if not self.plan.observe:
            return not self._cut_for_timing(entry)
        if facts.cap is None and facts.working and self._runs_too_long(entry):
            facts.cap = Cap(facts.site, entry.trips, facts.entries, entry.total)
        if facts.cap is None or facts.entries < facts.cap.entry or entry.trips < facts.cap.trips:
            return True
        facts.cap = Cap(facts.site, facts.cap.trips, facts.cap.entry, entry.total)
        self._cut(entry)
        return False

    def _note_trip(self, entry: _Entry) -> None:
        facts, log = entry.facts, self.circuits.log
        if entry.trips:
            facts.working |= self.work_done() > entry.work_before
            structure = log[entry.trip_gate :]
            # A jitted layer applies its gates only on the trip that traces it.
            if structure or self.work_done() == entry.trip_work:
                facts.uniform &= entry.structure in (None, structure)
                entry.structure = structure
            if entry.trips & (entry.trips - 1) == 0:
                entry.marks.append(self._mark(entry))
        if entry.trips == 1 and facts.working and not facts.variables:
            values = {name: usercode.lookup(entry.frame, name) for name in entry.shape.names}
            facts.variables = {name: kind_of(v) for name, v in values.items() if v is not usercode.MISSING}
        entry.trip_gate, entry.trip_work = len(log), self.work_done()

    def _runs_too_long(self, entry: _Entry) -> bool:
        allowance, now = self.plan.allowance, time.perf_counter()
        sample = now - entry.marks[0].real
        slow_trips = entry.trips > 1 and allowance is not None and sample > allowance / 2
        if allowance is None or sample < SHORTEST_SAMPLE_SECONDS:
            return False
        if entry.trips < FEWEST_TRIPS and not slow_trips:
            return False
        if entry.total is None:
            return now - self.started > allowance
        then = self._halfway_mark(entry)
        rest = (now - then.real) / (entry.trips - then.trips) * (entry.total - entry.trips)
        outer = [other for other in self.active if other is not entry and other.total]
        repeats = sum((other.total or 0) - other.trips for other in outer)
        if rest < SHORTEST_SAMPLE_SECONDS or (repeats and rest < allowance * INNER_SHARE):
            return False
        is_long = now - self.started + rest + repeats * (now - entry.started + rest) > allowance
        return is_long and self._has_pace(entry, slow_trips)

    def _cut_for_timing(self, entry: _Entry) -> bool:
        """Each side is cut by its own clock: one that works in batches has no even pace to share."""
        cap = entry.facts.cap
        if cap is None:
            return False
        if entry.trips & (entry.trips - 1) == 0:
            _finish_pending_work()
            entry.marks.append(self._mark(entry))
        if entry.total is None:  # nothing can be projected, so both sides make the same trips
            enough = entry.trips >= cap.trips
        else:
            enough = entry.trips >= min(cap.trips, FEWEST_TRIPS) and self._has_pace(entry, cap.trips <= RECURRENCES)
        if enough:
            _finish_pending_work()
            self._cut(entry)
        return enough

    def _has_pace(self, entry: _Entry, is_slow: bool) -> bool:
        """A jit is often compiled again on the second trip, or first on a late one. That must not be projected."""
        then, now = self._halfway_mark(entry), self._mark(entry)
        if min(now.real - entry.marks[0].real, 3 * (now.real - then.real)) < SHORTEST_SAMPLE_SECONDS:
            return False
        if now.projected_staging - then.projected_staging <= STAGING_SHARE * (now.projected - then.projected):
            return True
        sampled = [seconds for trip, seconds in entry.stagings.items() if trip > then.trips]
        is_spread = max(sampled, default=0.0) <= ONE_TRIPS_SHARE * sum(sampled)
        return is_spread and len(entry.stagings) >= RECURRENCES - is_slow

    def _mark(self, entry: _Entry) -> _Mark:
        now = time.perf_counter()
        staging = self.phases.staging_seconds + self.skipped_staging
        return _Mark(entry.trips, now, now + self.skipped_seconds, staging)

    def _halfway_mark(self, entry: _Entry) -> _Mark:
        """The start of the later trips, which are free of warm-up."""
        return [mark for mark in entry.marks if mark.trips <= max(1, entry.trips // 2)][-1]

    def _cut(self, entry: _Entry) -> None:
        self.cut = True
        if entry.total is None:
            return
        missing = entry.total - entry.trips
        then, now = self._halfway_mark(entry), self._mark(entry)
        scale = missing / max(1, now.trips - then.trips)
        self.skipped_seconds += (now.projected - then.projected) * scale
        self.skipped_staging += (now.projected_staging - then.projected_staging) * scale
        for values, before in entry.lengths:
            per_trip, uneven = divmod(len(values) - before, entry.trips)
            if per_trip and not uneven and per_trip * missing <= LONGEST_PADDING:
                values.extend(values[-per_trip:] * missing)

    def report(self) -> list[LoopFacts]:
        for entry in self.active:  # still running at the deadline
            entry.facts.trips += entry.trips
            entry.facts.seconds += time.perf_counter() - entry.started
        return [facts for facts in self.facts if facts.entries and (facts.working or facts.cap)]
