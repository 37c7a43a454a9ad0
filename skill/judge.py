"""Puts one candidate to the test against the best version so far."""

import dataclasses
from dataclasses import dataclass

from ..probes.allowances import Allowance
from ..probes.candidate import Candidate
from ..probes.resampling import verify_resampled
from ..probes.timing import Goal, Measurement, Stopwatch, Unfinished
from ..probes.trials import Runner, Trial
from ..probes.verification import PATIENCE, PATIENCE_SECONDS, Verification, Verifier
from .planting import Planter
from .results import Outcome

# A candidate that has run this many times as long as the best version has lost.
LOST_AFTER = 1.3


@dataclass(frozen=True)
class Version:
    """A verified version of the script."""

    candidate: Candidate
    trial: Trial  # its observed run
    verification: Verification


@dataclass(frozen=True)
class Ruling:
    outcome: Outcome
    reason: str
    measurement: Measurement | None = None
    version: Version | None = None  # if it is kept


class Judge:
    def __init__(self, runner: Runner, original: Version, goal: Goal, max_memory: int | None) -> None:
        self.original = original
        self.goal = dataclasses.replace(goal, with_imports=False)
        self.max_memory = max_memory
        self.verifier = Verifier(runner, original.candidate, original.trial)
        self.longest = PATIENCE * original.trial.seconds + PATIENCE_SECONDS
        self.stopwatch = Stopwatch(runner, self.verifier.caps_for, self.longest)
        self.stopwatch.adopt(original.candidate, original.trial)
        self.planter = Planter(runner, max_memory, goal.calls / goal.script_calls if goal.calls else 1.0)

    def planted(self, candidate: Candidate) -> Candidate:
        """With a tree for each of its networks, if it loads saved trees."""
        return self.planter.planted(candidate, self.longest)

    def rule_on(self, candidate: Candidate, best: Version, allowance: Allowance | None = None) -> Ruling:
        """Time it until the answer is clear, which for most losers is at once. Only a winner is verified."""
        if doubt := self.verifier.doubt(candidate):
            return Ruling("unverified", doubt)
        candidate = self.planted(candidate)
        try:
            self.stopwatch.pool(candidate).append(self.stopwatch.time(candidate, self.limit(best), self.max_memory))
            if self.max_memory and self.stopwatch.pool(candidate)[-1].memory > self.max_memory:
                return Ruling("reverted", "it needs more memory than --max-memory allows")
            goal = self.goal_for(best)
            measurement = self.stopwatch.compare(best.candidate, candidate, goal)
        except Unfinished as stop:
            return self._stopped(stop.trial)
        if not measurement.gain.is_gain:
            return self._reverted(measurement)
        verification, trial = self.verify(candidate, best, allowance)
        if verification.verdict != "equal":
            return Ruling(verification.verdict, verification.reason, measurement)
        assert trial is not None
        return Ruling("kept", f"{measurement.gain} by {goal}", measurement, Version(candidate, trial, verification))

    def verify(
        self, candidate: Candidate, best: Version, allowance: Allowance | None
    ) -> tuple[Verification, Trial | None]:
        verifier = self.verifier
        if allowance == "precision":
            verifier = Verifier(verifier.runner, verifier.original, verifier.first, lowered=True)
        if allowance != "resampling":
            return verifier.verify(candidate)
        tested = verify_resampled(verifier, best.candidate, candidate)
        both = best.verification.approximations + tested.approximations
        # No rule is asked about this version, so the observed run of its parent serves.
        return dataclasses.replace(
            best.verification, approximations=both
        ) if tested.approximations else tested, best.trial

    def sketch(self, candidate: Candidate, best: Version) -> Version:
        """One observed run, as far as it gets, which verifies nothing."""
        candidate = self.planted(candidate)
        return Version(candidate, self.verifier.observe(candidate, self.limit(best)), Verification("unverified"))

    def goal_for(self, best: Version) -> Goal:
        """While the best version is over the limit on memory, one that fits is worth its time."""
        return Goal("memory") if self.max_memory and best.trial.peak_bytes > self.max_memory else self.goal

    def limit(self, best: Version) -> float:
        # Only where the whole time is what counts does a long run mean a loss.
        plain = self.goal_for(best).objective == "total" and not self.goal.calls and not best.trial.record.cut
        return LOST_AFTER * best.trial.seconds if plain else self.longest

    def _reverted(self, measurement: Measurement) -> Ruling:
        gain = measurement.gain
        reason = f"worse: {gain}" if gain.is_loss else f"no gain beyond the noise: {gain}"
        phases = {"staging": measurement.staging, "the steady state": measurement.steady}
        causes = [f"{name} takes {1 / x.estimate:.1f} times as long" for name, x in phases.items() if x.is_loss]
        return Ruling("reverted", "; ".join([reason, *causes]), measurement)

    def _stopped(self, trial: Trial) -> Ruling:
        record = trial.record
        if record.ending == "deadline":
            return Ruling("reverted", f"slower: stopped after {trial.seconds:.0f} s, {record.message}")
        return Ruling("reverted" if record.ending == "memory" else "failed", record.message.splitlines()[0])
