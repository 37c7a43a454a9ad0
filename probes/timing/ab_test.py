"""A/B timing: fresh processes in turn, until the answer is clear."""

import dataclasses
import math
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ..harness.protocol import STAGING_PHASES, Cap
from ..project.candidate import Candidate
from ..running.runner import Runner
from ..running.trial import Job, Trial
from .statistics import MEMORY_SCATTER, TIME_SCATTER, Ratio, ratio

Objective = Literal["total", "staging", "steady", "memory"]

MOST_PAIRS = 5
# After so many pairs, an estimate below this could not be proven by the pairs that remain.
HOPELESS = {1: 1.03, 2: 1.10, 3: 1.13, 4: 1.15}
# Added to a phase's time, so that two phases of next to nothing have a ratio near 1.
NEGLIGIBLE_SECONDS = 0.05
# A run that takes this fraction of the budget is not timed again, which would leave too little for verifying.
LONG_RUN_FRACTION = 0.1
UNSLOWED_FRACTION = 0.85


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

    @classmethod
    def of(cls, trial: Trial) -> "Timing":
        record = trial.record
        staging = sum(record.phases[phase] for phase in STAGING_PHASES)
        steady = record.phases["steady execution"] + record.skipped_seconds - record.skipped_staging
        total = trial.seconds + record.skipped_seconds
        staging += record.skipped_staging
        load = 0.0 if trial.node else trial.foreign_load
        imports, open_end = record.phases["import"], (record.open_ended, record.open_pace)
        return cls(total, staging, steady, trial.peak_bytes, record.cut, imports, trial.node, load, *open_end)

    def extended(self, iterations: int, to_the_end: bool) -> "Timing":
        """Add further iterations of a loop that can end early, which a longer run has shown to happen."""
        if not (iterations and self.open_ended):
            return self
        more = iterations * self.open_pace
        return dataclasses.replace(self, total=self.total + more, steady=self.steady + more, open_ended=not to_the_end)

    @classmethod
    def typical(cls, timings: list["Timing"]) -> "Timing":
        names = ("total", "staging", "steady", "memory", "imports", "foreign_load", "open_pace")
        medians = {name: statistics.median(getattr(x, name) for x in timings) for name in names}
        projected, open_ended = any(x.projected for x in timings), any(x.open_ended for x in timings)
        return cls(**medians, projected=projected, node=timings[-1].node, open_ended=open_ended)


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

    def __str__(self) -> str:
        return "time after imports" if self.objective == "total" and not self.with_imports else self.objective

    def cost(self, timing: Timing) -> float:
        if self.objective == "memory":
            return timing.memory
        if self.objective != "total":
            return float(getattr(timing, self.objective)) + NEGLIGIBLE_SECONDS
        scale = self.calls / self.script_calls if self.calls else 1.0
        return timing.total - (0.0 if self.with_imports else timing.imports) + timing.steady * (scale - 1)

    def ratio(self, before: list[Timing], after: list[Timing]) -> Ratio:
        scatter = MEMORY_SCATTER if self.objective == "memory" else TIME_SCATTER
        before, after = on_one_node(before, after)
        # Without a node in common, nothing shows a difference.
        old, new = ([self.cost(x) for x in side] or [1.0] for side in (before, after))
        return ratio(old, new, scatter)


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
    def is_hopeless(self) -> bool:
        pairs = min(self.runs)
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
        runs = (len(before), len(after))
        return cls(old, new, runs, goal.ratio(before, after), total, staging, steady, memory, break_even)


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


class Stopwatch:
    """Times candidates alone on the machine, and pools each one's timings."""

    def __init__(self, runner: Runner, caps_for: Callable[[Candidate], list[Cap]], seconds: float) -> None:
        self.runner = runner
        self.caps_for = caps_for
        self.seconds = seconds
        self.timings: dict[Candidate, list[Timing]] = defaultdict(list)
        self.walls: dict[Candidate, float] = {}  # the longest that a trial really took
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
    ) -> Timing:
        job = Job(candidate, seconds or self.seconds, {"caps": self.caps_for(candidate), "cache": cache}, max_memory)
        (trial,) = self.runner.run(job)
        if not trial.finished:
            raise Unfinished(trial)
        self.walls[candidate] = max(trial.seconds, self.walls.get(candidate, 0.0))
        return Timing.of(trial).extended(*self.extension)

    def adopt(self, candidate: Candidate, observed: Trial) -> None:
        """Count a long profile as a timed run if nearly all of it went to work that observing does not slow."""
        record = observed.record
        unslowed = sum(record.phases.get(phase, 0.0) for phase in ("import", "path search", "lower", "compile"))
        is_long = record.seconds > LONG_RUN_FRACTION * self.runner.budget.seconds
        if (
            observed.finished
            and is_long
            and not record.pooled
            and unslowed > UNSLOWED_FRACTION * (record.seconds + record.skipped_seconds)
        ):
            self.pool(candidate).append(Timing.of(dataclasses.replace(observed, seconds=record.seconds)))
            self.walls[candidate] = record.seconds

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
