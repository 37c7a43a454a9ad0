"""A/B timing: fresh processes in turn, until the answer is clear."""

import dataclasses
import math
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from .candidate import Candidate
from .harness.records import STAGING_PHASES, Cap
from .intervals import FLOOR, MEMORY_SCATTER, TIME_SCATTER, Ratio, ratio
from .trials import Job, Runner, Trial

Objective = Literal["total", "staging", "steady", "memory"]

MOST_PAIRS = 5
# After so many pairs, an estimate below this could not be proven by the pairs that remain.
HOPELESS = {1: 1.03, 2: 1.10, 3: 1.13, 4: 1.15}
# Added to a phase's time, so that two phases of next to nothing have a ratio near 1.
NEGLIGIBLE_SECONDS = 0.05
# Of the budget: timing such a run again would leave too little for verifying it.
LONG_RUN_SHARE = 0.1
UNSLOWED_SHARE = 0.85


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
    foreign_load: float = 0.0  # the share of the cores that other processes used; a cluster reserves its cores

    @classmethod
    def of(cls, trial: Trial) -> "Timing":
        record = trial.record
        staging = sum(record.phases[phase] for phase in STAGING_PHASES)
        steady = record.phases["steady execution"] + record.skipped_seconds - record.skipped_staging
        total = trial.seconds + record.skipped_seconds
        staging += record.skipped_staging
        load = 0.0 if trial.node else trial.foreign_load
        return cls(total, staging, steady, trial.peak_bytes, record.cut, record.phases["import"], trial.node, load)

    @classmethod
    def typical(cls, timings: list["Timing"]) -> "Timing":
        names = ("total", "staging", "steady", "memory", "imports", "foreign_load")
        medians = {name: statistics.median(getattr(x, name) for x in timings) for name in names}
        return cls(**medians, projected=any(timing.projected for timing in timings), node=timings[-1].node)


def on_one_node(before: list[Timing], after: list[Timing]) -> tuple[list[Timing], list[Timing]]:
    """The timings from the last node that timed both sides. Those from two nodes would compare the nodes."""
    shared = [x.node for x in after if any(x.node == other.node for other in before)][-1:]
    return [x for x in before if x.node in shared], [x for x in after if x.node in shared]


@dataclass(frozen=True)
class Goal:
    objective: Objective = "total"
    calls: int | None = None  # the expected number of hot calls
    script_calls: int = 1  # the number that the script makes
    # Between two versions, imports are the same and only hide a gain in their noise. A headline includes them.
    with_imports: bool = True
    only_imports: bool = False  # the change touches nothing else, so the noise of the rest says nothing about it

    def __str__(self) -> str:
        return "time after imports" if self.objective == "total" and not self.with_imports else self.objective

    def cost(self, timing: Timing) -> float:
        if self.objective == "memory":
            return timing.memory
        if self.objective != "total":
            return float(getattr(timing, self.objective)) + NEGLIGIBLE_SECONDS
        scale = self.calls / self.script_calls if self.calls else 1.0
        return timing.total - timing.imports * (not self.with_imports) + timing.steady * (scale - 1)

    def ratio(self, before: list[Timing], after: list[Timing]) -> Ratio:
        scatter = MEMORY_SCATTER if self.objective == "memory" else TIME_SCATTER
        before, after = on_one_node(before, after)
        # Without a node in common, nothing shows a difference.
        old, new = ([self.cost(x) for x in side] or [1.0] for side in (before, after))
        whole = ratio(old, new, scatter)
        if not (self.only_imports and self.objective == "total" and whole.estimate > FLOOR):
            return whole
        rest = statistics.median(self.cost(x) - x.imports for x in before)
        old, new = ([rest + x.imports for x in side] for side in (before, after))
        return ratio(old, new, scatter * (1 - rest / statistics.median(old)))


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
        return Timing.of(trial)

    def adopt(self, candidate: Candidate, observed: Trial) -> None:
        """A long profile counts as a timed run if nearly all of it went to work that observing does not slow."""
        record = observed.record
        unslowed = sum(record.phases.get(phase, 0.0) for phase in ("import", "path search", "lower", "compile"))
        is_long = record.seconds > LONG_RUN_SHARE * self.runner.budget
        if observed.finished and is_long and unslowed > UNSLOWED_SHARE * (record.seconds + record.skipped_seconds):
            self.pool(candidate).append(Timing.of(dataclasses.replace(observed, seconds=record.seconds)))
            self.walls[candidate] = record.seconds

    def pool(self, candidate: Candidate) -> list[Timing]:
        return self.timings[candidate]

    def glance(self, before: Candidate, after: Candidate, goal: Goal) -> Measurement:
        """From the runs so far, with at least one of each."""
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
