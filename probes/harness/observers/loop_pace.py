"""Finds the pace of a loop, decides whether it would run too long, and projects the time that a cut leaves out."""

import time
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from ..protocol import Cap, LoopFacts, TrialPlan
from ..source_spans import LoopShape
from .phases import Phases

# A loop is cut only once its pace is known: after this many iterations and seconds beyond the first iteration.
FEWEST_ITERATIONS = 3
SHORTEST_SAMPLE_SECONDS = 1.5
# Staging above this fraction of the sample counts as the pace only if it recurs: on so many iterations after the first,
# or one fewer where iterations are slow, and with no iteration that has more than this fraction of it.
STAGING_FRACTION = 0.1
RECURRENCES = 3
ONE_ITERATION_FRACTION = 0.7
# An inner loop is left whole while the rest of it needs less than this fraction of the time limit.
INNER_FRACTION = 1 / 8
# A sweep is cut after its first step if that has taken this fraction of the time limit, and these seconds.
ONE_STEP_FRACTION = 0.6
ONE_STEP_SECONDS = 15.0
# Nobody waits for a loop to end early that may take this many times the time limit.
ENDLESS_FACTOR = 10


@dataclass(frozen=True)
class Mark:
    """The clocks after some iterations. The projected ones count what inner caps left out."""

    iterations: int
    real: float
    projected: float
    projected_staging: float
    open_pace: float


@dataclass
class Entry:
    """One run of a loop, from its first iteration to its last."""

    shape: LoopShape
    facts: LoopFacts
    frame: FrameType
    length: int | None  # of its iterable, or an optimizer's limit
    total: int | None  # the iterations that it is sure to make: its length, unless it can end early
    traced: bool
    work_before: int
    first_gate: int
    lengths: list[tuple[list[Any], int]]
    start: Mark
    first_staging: float | None = None  # the clock of staging after the first iteration of a loop inside it
    iterations: int = 0
    iteration_gate: int = 0
    iteration_work: int = 0
    structure: list[int] | None = None
    marks: list[Mark] = field(default_factory=list)
    staging: float = 0.0  # the clock of staging, after the last iteration
    stagings: dict[int, float] = field(default_factory=dict)  # seconds, by iteration after the first


class Pacing:
    """What `Loops` knows of time."""

    def __init__(self, plan: TrialPlan, phases: Phases) -> None:
        self.plan, self.phases = plan, phases
        self.facts: list[LoopFacts] = []
        self.active: list[Entry] = []
        self.started = time.perf_counter()
        self.skipped_seconds = self.skipped_staging = self.open_pace = 0.0
        self.open_iterations = 0
        self.cut = self.open_ended = False

    def _is_sweep(self, entry: Entry) -> bool:
        """Tell a loop around another that does the work."""
        inner = (x for x in self.facts if entry.facts.site in x.inside and not x.traced and (x.working or x.cap))
        return any(x.iterations >= RECURRENCES * x.entries for x in inner)

    def _has_become_slower(self, entry: Entry, cap: Cap) -> bool:
        is_long = time.perf_counter() - entry.marks[0].real > 2 * SHORTEST_SAMPLE_SECONDS
        return is_long and bool(entry.total) and 2 * entry.iterations <= cap.iterations and self._runs_too_long(entry)

    def _runs_too_long(self, entry: Entry) -> bool:
        time_limit, now = self.plan.time_limit, time.perf_counter()
        if time_limit and entry.iterations == 1 and entry.total and self._is_sweep(entry):
            return now - entry.start.real > max(ONE_STEP_FRACTION * time_limit, ONE_STEP_SECONDS)
        sample = now - entry.marks[0].real
        slow_iterations = entry.iterations > 1 and time_limit is not None and sample > time_limit / 2
        if time_limit is None or sample < SHORTEST_SAMPLE_SECONDS:
            return False
        if entry.iterations < FEWEST_ITERATIONS and not slow_iterations:
            return False
        outer = [other for other in self.active if other is not entry and other.total]
        repeats = sum((other.total or 0) - other.iterations for other in outer)
        if entry.total is None:  # it gets the time that it needs, as long as the loops around it can find their pace
            longest = sample / (entry.iterations - 1) * (entry.length or 0)
            if longest > ENDLESS_FACTOR * time_limit and sample > time_limit * INNER_FRACTION:
                return self._has_pace(entry, slow_iterations)
            shared_by = min(FEWEST_ITERATIONS, 1 + repeats)
            return sample > time_limit / shared_by if repeats else now - self.started > time_limit
        then = self._halfway_mark(entry)
        rest = (now - then.real) / (entry.iterations - then.iterations) * (entry.total - entry.iterations)
        if rest < SHORTEST_SAMPLE_SECONDS or (repeats and rest < time_limit * INNER_FRACTION):
            return False
        is_long = now - self.started + rest + repeats * (now - entry.start.real + rest) > time_limit
        return is_long and self._has_pace(entry, slow_iterations)

    def _has_pace(self, entry: Entry, is_slow: bool) -> bool:
        """A jit is often compiled again on the second iteration, or first on a late one. That must not be projected."""
        then, now = self._halfway_mark(entry), self._mark(entry.iterations)
        shortest = max(SHORTEST_SAMPLE_SECONDS, self.plan.sample_seconds)
        if min(now.real - entry.marks[0].real, 3 * (now.real - then.real)) < shortest:
            return False
        if now.projected_staging - then.projected_staging <= STAGING_FRACTION * (now.projected - then.projected):
            return True
        # In a sweep, the inner loops have had their second compile within the first iteration, so a later one recurs.
        if is_slow and self._is_sweep(entry):
            return True
        sampled = [seconds for iteration, seconds in entry.stagings.items() if iteration > then.iterations]
        is_spread = max(sampled, default=0.0) <= ONE_ITERATION_FRACTION * sum(sampled)
        return is_spread and len(entry.stagings) >= RECURRENCES - is_slow

    def _mark(self, iterations: int) -> Mark:
        now = time.perf_counter()
        staging = self.phases.staging_seconds + self.skipped_staging
        return Mark(iterations, now, now + self.skipped_seconds, staging, self.open_pace)

    def _halfway_mark(self, entry: Entry) -> Mark:
        """Return the start of the later iterations, which are free of warm-up."""
        return [mark for mark in entry.marks if mark.iterations <= max(1, entry.iterations // 2)][-1]

    def _project(self, entry: Entry, known_iterations: int = 0) -> int:
        """Project the time of the iterations that are left out and are known to happen. Return their number."""
        self.cut = True
        self.open_ended |= entry.total is None
        then, now = self._halfway_mark(entry), self._mark(entry.iterations)
        if entry.iterations == 1:  # what was staged for the first piece of work may not be staged again
            once = (entry.first_staging or now.projected_staging) - entry.start.projected_staging
            start = entry.start
            then = Mark(0, start.real, start.projected + once, start.projected_staging + once, start.open_pace)
        sampled = max(1, now.iterations - then.iterations)
        missing = max(0, (entry.total or known_iterations) - entry.iterations)
        scale = missing / sampled
        self.open_pace += (now.open_pace - then.open_pace) * scale
        if entry.total is None:
            self.open_iterations = max(self.open_iterations, (entry.length or 0) - entry.iterations - missing)
            once = now.projected_staging - then.projected_staging if len(entry.stagings) < RECURRENCES else 0.0
            self.open_pace += (now.projected - then.projected - once) / sampled
        self.skipped_seconds += (now.projected - then.projected) * scale
        self.skipped_staging += (now.projected_staging - then.projected_staging) * scale
        return missing
