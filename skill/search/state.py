"""The state of a search: the best version, and each attempt to improve on it."""

import dataclasses
from collections.abc import Callable, Sequence

from ...probes.approximations import Approximation
from ...probes.project.candidate import Candidate
from ...probes.timing.ab_test import Goal, Measurement
from ...rewriters.rule import Rule
from ...rewriters.rules.contraction import saved_tree
from ...rewriters.rules.jit import xla_flags
from ..output.formatting import time_left
from ..output.write_files import finished_script
from ..results import Alternative, Attempt, Hypothesis, saved_seconds
from ..specs.names import SpecStep, trees_in
from ..specs.resolve import Tuning
from ..versions import Change, RankedProposal, Version
from .judge import Decision, Judge
from .quick_search import Chain
from .scheduler import Scheduler, hypothesis_of

# A change that was this much ahead in its runs, and could not be proven, may be proven together with others.
NEAR_MISS = 1.06
# The time left is guessed as three attempts of four runs, since most open proposals lapse with the next win.
RUNS_LEFT = 12
# No choice among a few noisy runs yields such a gain, so the original need not be timed anew.
CLEAR_GAIN = 2.5
SLOW_RUN = 1.15

Decide = Callable[[Candidate, Version, Approximation | None], Decision]


def _tuned(rules: Sequence[Rule], tuning: Tuning) -> list[Rule]:
    """Leave out the forbidden rules, and give the others the flags and trees that the specs bring."""
    supplied = xla_flags.with_flags(tuning.flags), saved_tree.with_trees(saved_tree.RULE, trees_in(tuning.tree_files))
    own = {rule.name: rule for rule in supplied}
    return [own.get(rule.name, rule) for rule in rules if tuning.selects(rule.name)]


class Search:
    def __init__(
        self, judge: Judge, rules: Sequence[Rule], goal: Goal, say: Callable[[str], None], tuning: Tuning | None = None
    ) -> None:
        self.judge, self.runner, self.budget = judge, judge.runner, judge.runner.budget
        self.goal, self.say = goal, say
        self.tuning = tuning or Tuning()
        self.rules = _tuned(rules, self.tuning)
        self.scheduler = self.scheduler_of([rule for rule in self.rules if not rule.approximation])
        self.original = self._best = judge.original
        self.attempts: list[Attempt] = []
        self.steps: dict[Hypothesis, tuple[SpecStep, ...]] = {}  # of each attempt, as a spec names them
        self.replayed = 0  # so many of the kept changes are saved winners that were judged in one go
        self.is_repeat = False  # of a saved search, so that there is nothing else to try
        self.alternative: Alternative | None = None
        self.confirmation: Measurement | None = None
        self.note = ""
        self.at_real_size: Candidate | None = None  # the best version, if the search ran at a smaller size

    @property
    def best(self) -> Version:
        return self._best

    @property
    def kept(self) -> tuple[Change, ...]:
        return self._best.changes

    def go_to(self, version: Version) -> None:
        """Make a version the best one. Going to the original gives up every change."""
        self._best, self.confirmation = version, None

    def _advance(self, version: Version) -> None:
        """Keep a winner, and reserve the time that its final timing will take."""
        self.go_to(version)
        walls = self.judge.stopwatch.walls
        again = 0.0 if self.is_beyond_doubt(version.candidate) else walls[self.original.candidate]
        self.budget.reserve = 1.2 * again + 2 * walls[version.candidate]

    def scheduler_of(self, rules: Sequence[Rule]) -> Scheduler:
        return Scheduler(rules, self.judge.goal_for, self.tuning, self.budget)

    def hypothesis_of(self, ranked: RankedProposal, parent: Candidate) -> Hypothesis:
        hypothesis = hypothesis_of(ranked, parent, self.original.candidate)
        self.steps[hypothesis] = ranked.steps
        return hypothesis

    def announce(self, message: str) -> None:
        seconds = RUNS_LEFT * self.best.trial.seconds + self.original.trial.seconds
        self.say(f"{message} ({time_left(min(seconds, self.budget.seconds - self.budget.elapsed))})")

    def try_proposals(self) -> None:
        """Try the most promising proposal for the best version, until none is left."""
        while ranked := self.scheduler.next(self.best):
            is_alone = ranked.proposal.parent == self.best.candidate
            attempt = self.attempt(ranked)
            self.scheduler.settle(ranked, attempt.outcome)
            if attempt.outcome == "reverted" and attempt.measurement and attempt.measurement.gain.estimate > NEAR_MISS:
                self.scheduler.near_misses.add(ranked.key)
            if attempt.outcome == "reverted" and ranked.rule.followers and is_alone and not self.best.trial.record.cut:
                intermediate = self.judge.unverified_run(ranked.proposal.candidate, self.best)
                self.scheduler.follow(ranked, self.best, intermediate)

    def attempt_together(self, chain: Chain, what: str) -> None:
        """Judge several changes as one, and keep all or none."""
        proposals, start, several = [ranked for _, ranked in chain], len(self.attempts), len(chain) > 1
        hypotheses = [self.hypothesis_of(ranked, ranked.proposal.parent) for ranked in proposals]
        self.announce(f"Trying {what}: {', '.join(step.label for ranked in proposals for step in ranked.steps)}")
        self.attempts += [Attempt(hypothesis, "interrupted", "the search ended first") for hypothesis in hypotheses]
        decision = self.judge.decide(proposals[-1].proposal.candidate, self.best)
        reason = f"{what} together, {decision.reason}" if several else decision.reason
        self.attempts[start:] = [Attempt(hypothesis, decision.outcome, reason) for hypothesis in hypotheses]
        self.attempts[-1] = dataclasses.replace(self.attempts[-1], measurement=decision.measurement)
        self.say(f"  {decision.outcome}: {decision.reason}")
        if decision.version and decision.measurement:
            version, results = self.best, [*(parent for parent, _ in chain[1:]), decision.version]
            for ranked, result in zip(proposals, results, strict=True):
                self.scheduler.settle(ranked, decision.outcome)
                version = result.after(version, dataclasses.replace(ranked, together=several), decision.measurement)
            self._advance(version)

    def attempt(self, ranked: RankedProposal, withhold: bool = False, decide: Decide | None = None) -> Attempt:
        """Judge a change to the best version, record it under its rule's name, and keep it if it wins."""
        hypothesis = self.hypothesis_of(ranked, self.best.candidate)
        self.announce(f"Trying {hypothesis.rule} at {hypothesis.where}: {hypothesis.change}")
        self.attempts.append(Attempt(hypothesis, "interrupted", "the search ended first"))
        usual = self.judge.decide_pinned if self.scheduler.pin_on(ranked) else self.judge.decide
        decision = (decide or usual)(ranked.proposal.candidate, self.best, ranked.rule.approximation)
        if withhold and decision.version:
            effect = decision.version.verification.approximations[-1]
            reason = f"{decision.reason}. {effect}. To apply it, pass --allow {ranked.rule.approximation}"
            decision = Decision("withheld", reason, decision.measurement)
        measured = decision.measurement
        saved = saved_seconds(measured) if measured and ranked.rule.saves_set_up else None
        self.attempts[-1] = Attempt(hypothesis, decision.outcome, decision.reason, measured, set_up_seconds=saved)
        self.say(f"  {decision.outcome}: {decision.reason}")
        if decision.version and measured:
            self._advance(decision.version.after(self.best, ranked, measured))
        return self.attempts[-1]

    @property
    def delivered(self) -> Candidate:
        changes = [(change.ranked, change.measurement) for change in self.kept]
        return finished_script(self.at_real_size or self.best.candidate, changes)

    def is_beyond_doubt(self, candidate: Candidate) -> bool:
        """Tell whether the gain is large, and the original's timed run was no slower than its profile."""
        before, after = (self.judge.stopwatch.pool(x) for x in (self.original.candidate, candidate))
        profiled, (further, _) = self.original.trial.record.whole_seconds, self.judge.stopwatch.extension
        is_typical = all(x.total - further * x.open_pace <= SLOW_RUN * profiled for x in before)
        return bool(self.original.stuck) or (is_typical and self.goal.ratio(before, after).estimate > CLEAR_GAIN)

    @property
    def measurement(self) -> Measurement | None:
        """The timing of the delivered script against the original."""
        if not self.kept:
            return None
        pools = (self.judge.stopwatch.pool(version.candidate) for version in (self.original, self.best))
        return self.confirmation or Measurement.of(next(pools), next(pools), self.goal)
