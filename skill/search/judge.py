"""Times and verifies one candidate against the best version so far."""

import dataclasses
from dataclasses import dataclass

from ...probes.approximations import Approximation
from ...probes.project.candidate import Candidate
from ...probes.running.runner import Runner
from ...probes.running.trial import Trial
from ...probes.timing.ab_test import Goal, Measurement, Stopwatch, Unfinished
from ...probes.verification.compare_samples import verify_resampled
from ...probes.verification.references import TIMEOUT_FACTOR, TIMEOUT_SECONDS
from ...probes.verification.verdict import Verification
from ...probes.verification.verifier import Verifier
from ..results import Outcome
from ..trees.attach_trees import TreeAttacher
from ..versions import Version

# A candidate that has run this many times as long as the best version has lost.
LOST_AFTER = 1.3


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    reason: str
    measurement: Measurement | None = None
    version: Version | None = None  # if it is kept


class Judge:
    def __init__(self, runner: Runner, original: Version, goal: Goal, max_memory: int | None) -> None:
        self.runner, self.original = runner, original
        self.goal = dataclasses.replace(goal, with_imports=False, to_the_limit=True)
        self.max_memory = max_memory
        self.verifier = Verifier(runner, original.candidate, original.trial)
        self.longest = TIMEOUT_FACTOR * original.trial.seconds + TIMEOUT_SECONDS
        self.stopwatch = Stopwatch(runner, self.verifier.caps_for, self.longest)
        self.stopwatch.adopt(original.candidate, original.stuck or original.trial)
        self.trees = TreeAttacher(max_memory, goal.calls / goal.script_calls if goal.calls else 1.0)

    def with_trees(self, candidate: Candidate) -> Candidate:
        """Give a candidate that loads saved trees a tree for each of its networks."""
        return self.trees.attach(self.runner, candidate, self.longest)

    def decide(self, candidate: Candidate, best: Version, approximation: Approximation | None = None) -> Decision:
        """Time it until the answer is clear, which for most losers is at once. Only a winner is verified."""
        if doubt := self.verifier.doubt(candidate):
            return Decision("unverified", doubt)
        candidate = self.with_trees(candidate)
        try:
            self.stopwatch.pool(candidate).append(self.stopwatch.time(candidate, self.limit(best), self.max_memory))
            if self.max_memory and self.stopwatch.pool(candidate)[-1].memory > self.max_memory:
                return Decision("reverted", "it needs more memory than --max-memory allows")
            goal = self.goal_for(best)
            measurement = self.stopwatch.compare(best.candidate, candidate, goal)
        except Unfinished as stop:
            return self._stopped(stop.trial)
        if not measurement.gain.is_gain:
            return self._reverted(measurement)
        verification, trial = self.verify(candidate, best, approximation)
        if verification.verdict != "equal":
            return Decision(verification.verdict, verification.reason, measurement)
        assert trial is not None
        gain = f"at least {measurement.gain.estimate:.2f}x" if measurement.before.unfinished else measurement.gain
        return Decision("kept", f"{gain} by {goal}", measurement, Version(candidate, trial, verification))

    def decide_pinned(self, candidate: Candidate, best: Version, approximation: Approximation | None) -> Decision:
        """Keep a pinned change even without a gain, if it has the same results and is not measurably worse."""
        candidate = self.with_trees(candidate)
        decision = self.decide(candidate, best, approximation)
        measured = decision.measurement
        if decision.outcome != "reverted" or measured is None or measured.gain.is_loss:
            return decision
        verification, trial = self.verify(candidate, best, approximation)
        if verification.verdict != "equal":
            return Decision(verification.verdict, verification.reason, measured)
        version = Version(candidate, trial, verification) if trial else None
        return Decision("kept", f"pinned, with {decision.reason}", measured, version)

    def verify(
        self, candidate: Candidate, best: Version, approximation: Approximation | None
    ) -> tuple[Verification, Trial | None]:
        verifier = self.verifier
        if approximation == "precision":
            verifier = Verifier(verifier.runner, verifier.original, verifier.first, lowered=True)
        if approximation != "resampling":
            return verifier.verify(candidate)
        tested = verify_resampled(verifier, best.candidate, candidate)
        both = best.verification.approximations + tested.approximations
        # No rule is asked about this version, so the observed run of its parent serves.
        return dataclasses.replace(
            best.verification, approximations=both
        ) if tested.approximations else tested, best.trial

    def unverified_run(self, candidate: Candidate, best: Version) -> Version:
        """Observe a candidate once, as far as it gets, so that rules can propose changes on top of it."""
        candidate = self.with_trees(candidate)
        return Version(candidate, self.verifier.observe(candidate, self.limit(best)), Verification("unverified"))

    def goal_for(self, best: Version) -> Goal:
        """Aim at less memory while the best version is over the limit, and at the user's goal otherwise."""
        return Goal("memory") if self.max_memory and best.trial.peak_bytes > self.max_memory else self.goal

    def limit(self, best: Version) -> float:
        """Return the seconds after which a candidate is stopped. A long run is a loss only by the whole time."""
        is_whole = not (best.trial.record.cut or best.trial.record.skipped_seconds or best.stuck)
        plain = self.goal_for(best).objective == "total" and not self.goal.calls and is_whole
        return LOST_AFTER * best.trial.seconds if plain else self.longest

    def _reverted(self, measurement: Measurement) -> Decision:
        if measurement.before.unfinished:
            return Decision(
                "reverted", "it did not clearly beat the time at which the original was stopped", measurement
            )
        gain = measurement.gain
        reason = f"worse: {gain}" if gain.is_loss else f"no gain beyond the noise: {gain}"
        phases = {"staging": measurement.staging, "the steady state": measurement.steady}
        causes = [f"{name} takes {1 / x.estimate:.1f} times as long" for name, x in phases.items() if x.is_loss]
        return Decision("reverted", "; ".join([reason, *causes]), measurement)

    def _stopped(self, trial: Trial) -> Decision:
        record = trial.record
        if record.ending == "deadline":
            return Decision("reverted", f"slower: stopped after {trial.seconds:.0f} s, {record.message}")
        return Decision("reverted" if record.ending == "memory" else "failed", record.message.splitlines()[0])
