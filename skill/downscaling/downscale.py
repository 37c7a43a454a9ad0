"""Searches a script that is too large to run at a smaller size, and takes the result back to the real one."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ...probes.errors import BudgetSpent
from ...probes.profiling.profile import TIME_LIMIT_FRACTION, run_capped
from ...probes.project.candidate import Candidate
from ...probes.running.runner import Runner
from ...probes.running.trial import Job, Trial
from ...probes.timing.ab_test import Measurement, Timing, Unfinished
from ...probes.verification.compare_outputs import SINGLE, Results, Sides, compare_outputs
from ...probes.verification.verdict import Verification
from ...probes.verification.verifier import Verifier
from ...rewriters.analysis.program import Program
from ..results import SizeCheck
from ..search.judge import Judge
from ..versions import Version
from .size_ladder import Size, ladders
from .size_parameters import dependent_literals, dimensions_of

# An original that needs more of the budget than this leaves too little for its own verification.
SCALABLE_DEADLINE_FRACTION = 0.25
# A search takes a dozen runs, so one may take this fraction of the budget after its imports.
RUN_FRACTION = 1 / 25
# A size is left for a larger one while its run takes less than this part of that.
SHORT_BELOW = 1 / 3
# Held back from the search, for the second size and the real one: so many runs, within these fractions of the budget.
RESERVED_RUNS = 5
RESERVED_FRACTIONS = 0.2, 0.35
# Of the time left, for capturing the networks of the real size.
CAPTURE_FRACTION = 0.3
# Of a contraction at a lower size, whose largest tensor then takes 1 GB in double precision.
WIDEST = 26
MOST_LADDERS = 4
MOST_RUNS = 4


class Refused(Exception):
    """The version that won at a small size does not hold at another; the message says how."""


@dataclass(frozen=True)
class Smaller:
    """The original at a smaller size, with the runner that passes the arguments of that size."""

    size: Size
    version: Version
    runner: Runner

    @property
    def seconds(self) -> float:
        record = self.version.trial.record
        return max(0.1, record.seconds - record.phases["import"])

    def width_at(self, size: Size) -> float:
        """Estimate the width of the contractions at a larger size, in which their cost is exponential."""
        pairs = zip(size.values, self.size.values, strict=True)
        return self.version.trial.record.contractions.width * max(new / old for (_, new), (_, old) in pairs)


class Downscaling:
    def __init__(self, runner: Runner, original: Candidate, say: Callable[[str], None]) -> None:
        self.runner, self.budget, self.original, self.say = runner, runner.budget, original, say
        dimensions = dimensions_of(program := Program(original), runner.args)
        self.ladders = ladders(dimensions, dependent_literals(program, dimensions))[:MOST_LADDERS]
        self.failures: list[str] = []  # a sentence for each size at which the original does not run
        self.smaller: list[Smaller] = []  # the sizes at which the original runs cleanly, rising
        self.checks: list[SizeCheck] = []
        self.real_runs: dict[Candidate, Version] = {}

    def _observe(self, runner: Runner, candidate: Candidate, seconds: float, max_memory: int | None = None) -> Trial:
        settings = {"observe": True, "time_limit": self.budget.seconds * TIME_LIMIT_FRACTION / 2}
        return run_capped(runner, Job(candidate, seconds, settings, max_memory))

    def _try(self, size: Size) -> bool:
        self.say(f"Profiling at {size}")
        script, runner = size.script(self.original), self.runner.with_args(size.arguments(self.runner.args))
        trial = self._observe(runner, script, max(30.0, 3 * RUN_FRACTION * self.budget.seconds))
        if trial.finished:
            self.smaller.append(Smaller(size, Version(script, trial, Verification("equal")), runner))
        else:
            what = "was still" if trial.record.ending == "deadline" else "stopped:"
            self.failures.append(f"At {size}, the script {what} {trial.record.message.splitlines()[0].rstrip('.')}.")
        return trial.finished

    def shrink(self) -> Smaller | None:
        """Find two sizes at which the original runs cleanly, and return the larger."""
        try:
            ladder = next((ladder for ladder in self.ladders if self._try(ladder[0])), [])
            self._grow(ladder[1:])
        except BudgetSpent:
            return None
        return self.smaller[-1] if len(self.smaller) > 1 else None

    @property
    def reserved_seconds(self) -> float:
        least, most = (fraction * self.budget.seconds for fraction in RESERVED_FRACTIONS)
        return min(most, max(least, RESERVED_RUNS * self.smaller[-2].version.trial.seconds))

    def _grow(self, sizes: list[Size]) -> None:
        """Try larger sizes, since gains show only once the work outweighs the imports."""
        wanted = RUN_FRACTION * self.budget.seconds
        for _ in range(MOST_RUNS):
            has_two = len(self.smaller) > 1
            if not sizes or (has_two and self.smaller[-1].seconds > SHORT_BELOW * wanted):
                return
            last = self.smaller[-1]
            room = math.log(wanted / last.seconds)
            sizes = [x for x in sizes if last.width_at(x) <= WIDEST] or ([] if has_two else sizes[:1])
            if not sizes:
                return
            at = max((at for at, size in enumerate(sizes) if size.work - last.size.work <= room), default=0)
            sizes = sizes[at + 1 :] if self._try(sizes[at]) else sizes[: at // 2 + bool(at)]

    def at_real_size(self, candidate: Candidate, judge: Judge, fraction: float = 1.0) -> Version:
        """Run a version from the search at the real size, with its trees, in that fraction of the time left."""
        if candidate not in self.real_runs:
            size = self.smaller[-1].size
            self.say(f"Running at {size.real}")
            moved = size.moved(candidate, size.real)
            real = judge.trees.attach(self.runner, moved, CAPTURE_FRACTION * self.budget.remaining)
            trial = self._observe(self.runner, real, fraction * self.budget.remaining, judge.max_memory)
            self.real_runs[candidate] = Version(real, trial, Verification("unverified"))
        return self.real_runs[candidate]

    def restore(self, judge: Judge, best: Version, measured: Measurement) -> Candidate:
        """Return the best version at the real size, once it has passed at a second size and has run at the real one."""
        second, searched = self.smaller[-2:]
        try:
            self._check(second, searched.size.moved(best.candidate, second.size), judge, best)
            self.checks.append(SizeCheck(str(searched.size), True, measured.before, measured.after))
            real = self.at_real_size(best.candidate, judge)
            has_second = real.trial.finished and self._check_second_tree(real, judge)
        except BudgetSpent:
            raise Refused("The budget ended before the result had run at the real size. Raise --budget.") from None
        except KeyboardInterrupt:
            raise Refused("The search was interrupted before the result had run at the real size.") from None
        except Unfinished as stop:
            raise Refused(f"At {second.size}, a timed run did not finish: {stop}") from None
        if not real.trial.finished:
            raise Refused(f"The best version does not finish at the real size either: {real.trial.record.message}.")
        self.checks.append(SizeCheck(str(searched.size.real), False, None, Timing.of(real.trial), has_second))
        return real.candidate

    def _check_second_tree(self, real: Version, judge: Judge) -> bool:
        """Check the trees of the real size, which have run at no other. Return False if the version has none."""
        if (other := judge.trees.with_other_trees(self.runner, real.candidate)) is None:
            return False
        self.say("Checking the real size against a second tree")
        trial = self.runner.observe_again(other, real.trial, self.budget.remaining - 1)
        if not trial.finished:
            raise Refused(f"At the real size, the check against a second tree did not finish: {trial.record.message}.")
        if any(x.fault or x.doubt for x in compare_outputs(Sides(Results(real.trial), None, Results(trial), SINGLE))):
            # Only the slower comparison in double precision tells a mistake from rounding that has grown.
            verification, _ = Verifier(self.runner, real.candidate, real.trial).verify(other)
            if verification.verdict != "equal":
                raise Refused(f"At the real size, a second tree is {verification.verdict}: {verification.reason}")
        return True

    def _check(self, at: Smaller, candidate: Candidate, searching: Judge, best: Version) -> None:
        self.say(f"Verifying the result at {at.size}")
        judge = Judge(at.runner, at.version, searching.goal, searching.max_memory)
        candidate = searching.trees.attach(at.runner, candidate, searching.longest)
        verification, _ = judge.verify(candidate, at.version, best.changes[-1].ranked.rule.approximation)
        if verification.verdict != "equal":
            raise Refused(f"At {at.size}, the best version is {verification.verdict}: {verification.reason}")
        measured = judge.stopwatch.compare_once(at.version.candidate, candidate, judge.goal)
        self.checks.append(SizeCheck(str(at.size), True, measured.before, measured.after))
