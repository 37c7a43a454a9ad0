"""A script that is too large to run as written is searched at a smaller size, and the result taken back."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ..probes.agreement import SINGLE, Results, Sides, compare_outputs
from ..probes.allowances import Allowance
from ..probes.candidate import Candidate
from ..probes.diagnosis import ALLOWANCE_SHARE
from ..probes.errors import BudgetSpent
from ..probes.timing import Measurement, Timing, Unfinished
from ..probes.trials import Job, Runner, Trial
from ..probes.verification import Verification, Verifier
from ..rewriters.dimensions import dimensions_of
from ..rewriters.program import Program
from .judge import Judge, Version
from .results import SizeCheck
from .sizes import Size, ladders

# An original that needs more of the budget than this leaves too little for its own verification.
SCALABLE_DEADLINE_SHARE = 0.25
# A search takes a dozen runs, so one may take this share of the budget after its imports.
RUN_SHARE = 1 / 25
# A size is left for a larger one while its run takes less than this part of that.
SHORT_BELOW = 1 / 3
# Held back from the search, for the second size and the real one.
RESERVED_SHARE = 0.2
# Of the time left, for capturing the networks of the real size.
CAPTURE_SHARE = 0.3
# Of a contraction at a lower size, whose largest tensor then takes 1 GB in double precision.
WIDEST = 26
MOST_LADDERS = 3
MOST_RUNS = 4


class Refused(Exception):
    """The version that won at a small size does not hold at another; the message says how."""


@dataclass(frozen=True)
class _Rung:
    size: Size
    version: Version


def _seconds(trial: Trial) -> float:
    return max(0.1, trial.record.seconds - trial.record.phases["import"])


def _width(rung: _Rung, size: Size) -> float:
    """Of the contractions at a larger size, if it grows with each dimension. Their cost is exponential in it."""
    pairs = zip(size.values, rung.size.values, strict=True)
    return rung.version.trial.record.contractions.width * max(new / old for (_, new), (_, old) in pairs)


class Scaling:
    def __init__(self, runner: Runner, original: Candidate, say: Callable[[str], None]) -> None:
        self.runner, self.original, self.say = runner, original, say
        self.args, self.budget = list(runner.args), runner.budget
        self.ladders = ladders(dimensions_of(Program(original), self.args))[:MOST_LADDERS]
        self.rungs: list[_Rung] = []  # those at which the original runs cleanly, rising
        self.checks: list[SizeCheck] = []
        self.real_runs: dict[Candidate, Version] = {}

    def _run(self, size: Size, candidate: Candidate, seconds: float, max_memory: int | None = None) -> Trial:
        self.runner.args = size.arguments(self.args)
        settings = {"observe": True, "allowance": self.budget * ALLOWANCE_SHARE / 2}
        return self.runner.run(Job(candidate, seconds, settings, max_memory))[0]

    def _try(self, size: Size) -> bool:
        self.say(f"Profiling at {size}")
        script = size.script(self.original)
        trial = self._run(size, script, max(30.0, 3 * RUN_SHARE * self.budget))
        if trial.finished:
            self.rungs.append(_Rung(size, Version(script, trial, Verification("equal"))))
        return trial.finished

    def shrink(self) -> Version | None:
        """The original at the larger of two sizes that run cleanly, if there are such."""
        try:
            ladder = next((ladder for ladder in self.ladders if self._try(ladder[0])), [])
            self._climb(ladder[1:])
        except BudgetSpent:
            return None
        if len(self.rungs) < 2:
            return None
        self.runner.args = self.rungs[-1].size.arguments(self.args)
        self.runner.budget *= 1 - RESERVED_SHARE
        return self.rungs[-1].version

    def _climb(self, sizes: list[Size]) -> None:
        """Gains show only once the work outweighs the imports."""
        wanted = RUN_SHARE * self.budget
        for _ in range(MOST_RUNS):
            if not sizes or (len(self.rungs) > 1 and _seconds(self.rungs[-1].version.trial) > SHORT_BELOW * wanted):
                return
            last = self.rungs[-1]
            room = math.log(wanted / _seconds(last.version.trial))
            sizes = [x for x in sizes if _width(last, x) <= WIDEST] or sizes[: len(self.rungs) < 2]
            if not sizes:
                return
            at = max((at for at, size in enumerate(sizes) if size.work - last.size.work <= room), default=0)
            sizes = sizes[at + 1 :] if self._try(sizes[at]) else sizes[: at // 2 + bool(at)]

    def release_budget(self) -> None:
        self.runner.budget /= 1 - RESERVED_SHARE
        self.runner.reserve = 0

    def at_real_size(self, candidate: Candidate, judge: Judge, share: float = 1.0) -> Version:
        """A version from the search at the real size, with its trees, and its run in that share of the time left."""
        if candidate not in self.real_runs:
            size = self.rungs[-1].size
            self.say(f"Running at {size.real}")
            self.runner.args = self.args
            real = judge.planter.planted(size.moved(candidate, size.real), CAPTURE_SHARE * self.runner.remaining)
            trial = self._run(size.real, real, share * self.runner.remaining, judge.max_memory)
            self.real_runs[candidate] = Version(real, trial, Verification("unverified"))
            self.runner.args = size.arguments(self.args)
        return self.real_runs[candidate]

    def restore(self, judge: Judge, best: Version, measured: Measurement, allowance: Allowance | None) -> Candidate:
        """The best version at the real size, once it has passed at a second size and has run at the real one."""
        second, searched = self.rungs[-2:]
        try:
            self._check(second, searched.size.moved(best.candidate, second.size), judge, allowance)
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
        """The trees of the real size have not run at any other. False if the version has none."""
        self.runner.args = self.args
        if (other := judge.planter.second_opinion(real.candidate)) is None:
            return False
        self.say("Checking the real size against a second tree")
        trial = self.runner.observe_again(other, real.trial, self.runner.remaining - 1)
        if not trial.finished:
            raise Refused(f"At the real size, the check against a second tree did not finish: {trial.record.message}.")
        if any(x.fault or x.doubt for x in compare_outputs(Sides(Results(real.trial), None, Results(trial), SINGLE))):
            # Only the dearer comparison in double precision tells a mistake from rounding that has grown.
            verification, _ = Verifier(self.runner, real.candidate, real.trial).verify(other)
            if verification.verdict != "equal":
                raise Refused(f"At the real size, a second tree is {verification.verdict}: {verification.reason}")
        return True

    def _check(self, rung: _Rung, candidate: Candidate, searching: Judge, allowance: Allowance | None) -> None:
        self.say(f"Verifying the result at {rung.size}")
        self.runner.args = rung.size.arguments(self.args)
        judge = Judge(self.runner, rung.version, searching.goal, searching.max_memory)
        candidate = searching.planted(candidate)
        verification, _ = judge.verify(candidate, rung.version, allowance)
        if verification.verdict != "equal":
            raise Refused(f"At {rung.size}, the best version is {verification.verdict}: {verification.reason}")
        measured = judge.stopwatch.glance(rung.version.candidate, candidate, judge.goal)
        self.checks.append(SizeCheck(str(rung.size), True, measured.before, measured.after))
