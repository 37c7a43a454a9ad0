"""A/B timing: fresh processes in turn, until the answer is clear."""

import dataclasses
import math
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from ..harness.protocol import STAGING_PHASES, Cap, Record
from ..project.candidate import Candidate
from ..running.runner import Runner
from ..running.trial import Job, Trial
from .statistics import MEMORY_SCATTER, TIME_SCATTER, Ratio, ratio

Objective = Literal["total", "staging", "steady", "memory"]

PHASES_BEFORE_STEADY = ("set-up", "first execution")
MOST_PAIRS = 5
# After so many pairs, an estimate below this could not be proven by the pairs that remain.
HOPELESS = {1: 1.03, 2: 1.10, 3: 1.13, 4: 1.15}
# A run is taken to get at least this share of the cores, however busy the machine is.
LEAST_SHARE = 0.5
# Added to a phase's time, so that two phases of next to nothing have a ratio near 1.
NEGLIGIBLE_SECONDS = 0.05
# The profile of a job that takes this fraction of the budget serves as its timing, unless observing has slowed it.
LONG_RUN_FRACTION = 0.1
UNSLOWED_FRACTION = 0.85
# Observing adds some tens of microseconds to a call, which is nothing beside this.
UNSLOWED_CALL_SECONDS = 0.01


@dataclass(frozen=True)
class Timing:
    """Seconds of one process; `total` includes imports, and whatever the caps left out."""

    total: float
    staging: float
    steady: float
    memory: float  # peak resident bytes
    projected: bool = False
    imports: float = 0.0
    node: str = ""  # of a cluster
    foreign_load: float = 0.0  # the fraction of the cores that other processes used; a cluster reserves its cores
    open_ended: bool = False  # a capped loop can end early, so these times are only those of its first iterations
    open_pace: float = 0.0  # the seconds that each further iteration of that loop would add
    open_iterations: int = 0  # that it may still make, up to its limit
    skipped: float = 0.0  # the seconds of `total` that are projected
    unfinished: bool = False  # it was stopped before it got going, so `total` is only a lower bound
    path_search_cut: bool = False  # its steady state was timed with the best path of a shortened search

    @classmethod
    def of(cls, trial: Trial) -> "Timing":
        record = trial.record
        staging = sum(record.phases[phase] for phase in STAGING_PHASES)
        steady = record.phases["steady execution"] + record.skipped_seconds - record.skipped_staging
        total = trial.seconds + record.skipped_seconds
        staging += record.skipped_staging
        load = 0.0 if trial.node else trial.foreign_load
        return cls(
            *(total, staging, steady, trial.peak_bytes),
            projected=record.cut or record.skipped_seconds > 0,
            imports=record.phases["import"],
            node=trial.node,
            foreign_load=load,
            open_ended=record.open_ended,
            open_pace=record.open_pace,
            open_iterations=record.open_iterations,
            skipped=record.skipped_seconds,
            unfinished=not trial.finished,
            path_search_cut=record.path_search_cut,
        )

    def extended(self, iterations: int, to_the_end: bool) -> "Timing":
        """Add further iterations of a loop that can end early, which a longer run has shown to happen."""
        if not (iterations and self.open_ended):
            return self
        more = iterations * self.open_pace
        longer = {name: getattr(self, name) + more for name in ("total", "steady", "skipped")}
        return dataclasses.replace(self, **longer, open_ended=not to_the_end, open_iterations=0)

    @classmethod
    def typical(cls, timings: list["Timing"]) -> "Timing":
        names = ("total", "staging", "steady", "memory", "imports", "foreign_load", "open_pace", "skipped")
        medians = {name: statistics.median(getattr(x, name) for x in timings) for name in names}
        flags = ("projected", "open_ended", "unfinished", "path_search_cut")
        either: dict[str, Any] = {name: any(getattr(x, name) for x in timings) for name in flags}
        return dataclasses.replace(timings[-1], **medians, **either)


def on_one_node(before: list[Timing], after: list[Timing]) -> tuple[list[Timing], list[Timing]]:
    """Keep the timings from the last node that timed both sides. Those from two nodes would compare the nodes."""
    shared = [x.node for x in after if any(x.node == other.node for other in before)][-1:]
    return [x for x in before if x.node in shared], [x for x in after if x.node in shared]


@dataclass(frozen=True)
class Goal:
    objective: Objective = "total"
    calls: int | None = None  # the expected number of hot calls
    script_calls: int = 1  # the number that the script makes
    # Between two versions, imports are the same and only hide a gain in their noise. A headline includes them.
    with_imports: bool = True
    # Between two versions, a loop that can end early counts up to its limit: a wrong guess then costs seconds of
    # staging, and not hours of steady state. No headline rests on that.
    to_the_limit: bool = False

    def __str__(self) -> str:
        return "time after imports" if self.objective == "total" and not self.with_imports else self.objective

    def cost(self, timing: Timing) -> float:
        if self.objective == "memory":
            return timing.memory
        if self.objective != "total":
            return float(getattr(timing, self.objective)) + NEGLIGIBLE_SECONDS
        scale = self.calls / self.script_calls if self.calls else 1.0
        further = timing.open_pace * timing.open_iterations if self.to_the_limit else 0.0
        return timing.total - (0.0 if self.with_imports else timing.imports) + timing.steady * (scale - 1) + further

    def ratio(self, before: list[Timing], after: list[Timing]) -> Ratio:
        scatter = MEMORY_SCATTER if self.objective == "memory" else TIME_SCATTER
        before, after = on_one_node(before, after)
        # Without a node in common, nothing shows a difference.
        old, new = ([self.cost(x) for x in side] or [1.0] for side in (before, after))
        found = ratio(old, new, scatter)
        if self.objective == "memory" or not (before and after):
            return found
        # The side that had less of the machine may be slower for that reason alone.
        left, right = (max(LEAST_SHARE, 1 - statistics.fmean(x.foreign_load for x in side)) for side in (before, after))
        return Ratio(found.estimate, found.low * min(1, left / right), found.high * max(1, left / right))


@dataclass(frozen=True)
class Measurement:
    before: Timing
    after: Timing
    runs: tuple[int, int]
    gain: Ratio  # by the objective
    total: Ratio
    staging: Ratio
    steady: Ratio
    memory: Ratio
    break_even_calls: int | None  # where staging and steady state disagree

    @property
    def speedup(self) -> float | None:
        """The gain of the whole run. Against a run that never got going it is a lower bound, unless that is no gain."""
        return None if self.before.unfinished and not self.total.is_gain else self.total.estimate

    @property
    def is_hopeless(self) -> bool:
        pairs = MOST_PAIRS if self.before.unfinished else min(self.runs)
        return not self.gain.is_gain and (pairs >= MOST_PAIRS or self.gain.estimate < HOPELESS[pairs])

    @classmethod
    def of(cls, before: list[Timing], after: list[Timing], goal: Goal) -> "Measurement":
        before, after = sides if all(sides := on_one_node(before, after)) else (before, after)
        objectives: tuple[Objective, ...] = ("total", "staging", "steady", "memory")
        total, staging, steady, memory = (Goal(objective).ratio(before, after) for objective in objectives)
        old, new = Timing.typical(before), Timing.typical(after)
        once, per_call = new.staging - old.staging, (old.steady - new.steady) / goal.script_calls
        # A loss within the noise is no trade-off.
        disagree = once * per_call > 0 and (staging.is_loss or steady.is_loss)
        break_even = math.ceil(once / per_call) if disagree else None
        runs, gain = (len(before), len(after)), goal.ratio(before, after)
        if old.unfinished:  # all that can be compared is the time until the first iterations are done
            gain = Goal().ratio(before, [dataclasses.replace(x, total=x.total - x.skipped) for x in after])
            runs, break_even = (1, len(after)), None
        return cls(old, new, runs, gain, total, staging, steady, memory, break_even)


def _is_settled(measurement: Measurement) -> bool:
    return measurement.gain.is_gain or measurement.is_hopeless


def alternate(
    before: list[Timing],
    after: list[Timing],
    time_before: Callable[[], Timing],
    time_after: Callable[[], Timing],
    goal: Goal,
    is_enough: Callable[[Measurement], bool] = _is_settled,
) -> Measurement:
    """Add to two lists of timings, always to the shorter: by default until the gain is proven or hopeless."""
    counted = on_one_node(before, after) if before and after else (before, after)
    while True:
        if all(counted) and is_enough(measurement := Measurement.of(*counted, goal)):
            return measurement
        side, time = (before, time_before) if len(counted[0]) < len(counted[1]) else (after, time_after)
        side.append(time())
        counted = [x for x in before if x.node == side[-1].node], [x for x in after if x.node == side[-1].node]


class Unfinished(Exception):
    """A timed trial failed, or was stopped."""

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial.record.message)
        self.trial = trial


def _is_unslowed(record: Record) -> bool:
    """Tell whether nearly all of a full run goes to work outside Python, which observing does not slow."""
    phases = defaultdict(float, record.phases)
    staging = sum(phases[phase] for phase in STAGING_PHASES) + 1e-9
    running = record.seconds - staging - phases["import"] + 1e-9
    jitted = [(x.seconds - x.staging_seconds, x.direct_calls) for x in record.calls if x.jitted and x.direct_calls]
    in_long_calls = sum(seconds for seconds, calls in jitted if seconds > calls * UNSLOWED_CALL_SECONDS)
    slowed = phases["trace"] * (1 + record.skipped_staging / staging)
    slowed += max(0.0, running - in_long_calls) * (1 + (record.skipped_seconds - record.skipped_staging) / running)
    return slowed < (1 - UNSLOWED_FRACTION) * record.whole_seconds


def _timing_of_profile(observed: Trial) -> Timing:
    """A profile books set-up and first calls apart, and a timed run counts both as steady state."""
    timing, phases = Timing.of(dataclasses.replace(observed, seconds=observed.record.seconds)), observed.record.phases
    return dataclasses.replace(timing, steady=timing.steady + sum(phases.get(x, 0) for x in PHASES_BEFORE_STEADY))


class Stopwatch:
    """Times candidates alone on the machine, and pools each one's timings."""

    def __init__(self, runner: Runner, caps_for: Callable[[Candidate], list[Cap]], seconds: float) -> None:
        self.runner = runner
        self.caps_for = caps_for
        self.seconds = seconds
        self.timings: dict[Candidate, list[Timing]] = defaultdict(list)
        self.walls: dict[Candidate, float] = {}  # the longest that a trial really took
        self.only_profiled: set[Candidate] = set()  # whose one timing is that of their profile
        self.extension = 0, False

    def extend(self, iterations: int, to_the_end: bool) -> None:
        """Extend all timings, past and future, as `Timing.extended` does."""
        self.extension = iterations, to_the_end
        for pool in self.timings.values():
            pool[:] = [timing.extended(iterations, to_the_end) for timing in pool]

    def time(
        self,
        candidate: Candidate,
        seconds: float | None = None,
        max_memory: int | None = None,
        cache: str | None = None,
        sample_seconds: float = 0.0,
    ) -> Timing:
        if stuck := [timing for timing in self.pool(candidate) if timing.unfinished]:
            return stuck[0]
        settings = {"caps": self.caps_for(candidate), "cache": cache, "sample_seconds": sample_seconds}
        job = Job(candidate, seconds or self.seconds, settings, max_memory)
        (trial,) = self.runner.run(job)
        if not trial.finished:
            raise Unfinished(trial)
        self.only_profiled.discard(candidate)
        self.walls[candidate] = max(trial.seconds, self.walls.get(candidate, 0.0))
        return Timing.of(trial).extended(*self.extension)

    def adopt(self, candidate: Candidate, observed: Trial) -> None:
        """Count a profile as a timed run if it got stuck, or if it is long and observing has hardly slowed it."""
        record = observed.record
        is_long = record.whole_seconds > LONG_RUN_FRACTION * self.runner.budget.seconds
        is_stuck = record.ending == "deadline" and bool(record.phases)
        if is_stuck or (observed.finished and is_long and not record.pooled and _is_unslowed(record)):
            self.pool(candidate).append(_timing_of_profile(observed))
            self.only_profiled.add(candidate)
            self.walls[candidate] = 0.0 if is_stuck else record.seconds

    def pool(self, candidate: Candidate) -> list[Timing]:
        return self.timings[candidate]

    def compare_once(self, before: Candidate, after: Candidate, goal: Goal) -> Measurement:
        """Compare the timings so far, after adding one for a side that has none."""
        pools = self.pool(before), self.pool(after)
        if not pools[0]:
            pools[0].append(self.time(before))
        return alternate(*pools, lambda: self.time(before), lambda: self.time(after), goal, lambda _: True)

    def try_compare(self, before: Candidate, after: Candidate, goal: Goal) -> Measurement | None:
        try:
            return self.compare(before, after, goal)
        except Unfinished:
            return None

    def compare(self, before: Candidate, after: Candidate, goal: Goal) -> Measurement:
        # Equal sources still get a list each, or a script against itself would have no noise.
        theirs = [] if after == before else self.pool(after)
        return alternate(self.pool(before), theirs, lambda: self.time(before), lambda: self.time(after), goal)
