"""Chooses the next proposal: of those not yet settled, the one with the largest estimated saving."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

from ...probes.project.candidate import Candidate
from ...probes.running.budget import Budget
from ...probes.timing.ab_test import Goal, Timing
from ...rewriters.rule import Obstacle, Rule
from ...rewriters.source_text import original_line
from ..results import Hypothesis, Outcome
from ..specs.names import SpecStep
from ..specs.resolve import Preference, SpecDecision, Tuning
from ..versions import RankedProposal, Version

# A smaller fraction of the objective could not be told from noise in a few runs.
LEAST_FRACTION = 0.12
# Nobody waits for a trial in order to save less.
LEAST_SECONDS = 0.7
# Changes that are judged together need only this part of those two.
SMALL_SCALE = 0.35
# One that lost on time is tried again once its fraction of what is left has grown this much.
RETRY_GROWTH = 1.6
MOST_FOLLOWERS = 2
# One rule may analyse one version for this fraction of what is left of the budget.
ANALYSIS_FRACTION = 1 / 120


def hypothesis_of(ranked: RankedProposal, parent: Candidate, original: Candidate) -> Hypothesis:
    proposal, file = ranked.proposal, ranked.proposal.file or original.script.name
    line = original_line(original.content_of(file), parent.content_of(file), proposal.line)
    return Hypothesis(ranked.rule.name, proposal.variant, line, proposal.change, file, original.place(file, line))


def survey(
    version: Version, rules: Sequence[Rule], goal: Goal, budget: Budget | None = None
) -> tuple[list[RankedProposal], list[tuple[Rule, Obstacle]]]:
    """Return what the rules propose for a version, most promising first, and where they had to decline."""
    proposals, obstacles = [], []
    for rule in rules:
        seconds = ANALYSIS_FRACTION * (budget.seconds - budget.elapsed) if budget else math.inf
        if rule not in version.findings and seconds > 0:
            version.findings[rule] = list(rule.propose(version.evidence, seconds))
        for found in version.findings.get(rule, []):
            if isinstance(found, Obstacle):
                obstacles.append((rule, found))
            else:
                proposals.append(RankedProposal(rule, found, version.evidence.fraction_saved(found.saving, goal)))
    return sorted(proposals, key=_priority), obstacles


def _priority(ranked: RankedProposal) -> tuple[bool, float]:
    return ranked.rule.is_tuning, -ranked.fraction


def bundle(first: RankedProposal, second: RankedProposal) -> RankedProposal | None:
    """Join a change with one that it enables, such as jit with scan."""
    enabled = first.rule.name in second.rule.enablers and not second.proposal.variant
    if not enabled or first.proposal.parent != second.proposal.parent:
        return None
    joined = first.proposal.joined(second.proposal, second.rule.name)
    return RankedProposal(first.rule, joined, first.fraction, first.steps + second.steps) if joined else None


class Scheduler:
    def __init__(
        self, rules: Sequence[Rule], goal_for: Callable[[Version], Goal], tuning: Tuning, budget: Budget
    ) -> None:
        self.rules = rules
        self.budget = budget
        self.goal_for = goal_for
        self.tuning = tuning
        self.scale = 1.0  # of the least saving that is worth a trial
        self.met: list[SpecDecision] = []  # pins whose change has been kept
        self.settled: dict[tuple[str, str, str], tuple[Outcome, float]] = {}
        self.near_misses: set[tuple[str, str, str]] = set()
        self.surveys: dict[Candidate, list[RankedProposal]] = {}

    def proposals(self, version: Version) -> list[RankedProposal]:
        if version.candidate not in self.surveys:
            self.surveys[version.candidate] = self._permitted(version, self.rules, self.goal_for(version))
        return self.surveys[version.candidate]

    def _permitted(self, version: Version, rules: Sequence[Rule], goal: Goal) -> list[RankedProposal]:
        return [
            ranked
            for ranked in survey(version, rules, goal, self.budget)[0]
            if not self.tuning.forbidden_by(ranked.steps[0].name)
        ]

    def find(self, version: Version, step: SpecStep) -> RankedProposal | None:
        """Find a saved change at its place or, where an edit has taken that away, at the most promising one."""
        rules = [rule for rule in self.rules if rule.name == step.rule]
        proposals = [x for x in self._permitted(version, rules, self.goal_for(version)) if x.steps[0].name == step.name]
        there = [ranked for ranked in proposals if step.place in ("", ranked.proposal.place)]
        return next(iter(there or [ranked for ranked in proposals if ranked.fraction >= LEAST_FRACTION]), None)

    def preference_for(self, ranked: RankedProposal) -> Preference:
        return min(
            (self.tuning.preference_for(step, self.met) for step in ranked.steps),
            key=lambda preference: preference.rank,
        )

    def pin_on(self, ranked: RankedProposal) -> SpecDecision | None:
        decision = self.preference_for(ranked).decision
        return decision if decision and decision.action == "pin" else None

    def for_small_changes(self) -> "Scheduler":
        """Make a scheduler of the changes that save too little for an attempt of their own, or narrowly lost one."""
        rules = [rule for rule in self.rules if not rule.least_advantage]
        small = Scheduler(rules, self.goal_for, self.tuning, self.budget)
        small.met, small.scale = list(self.met), SMALL_SCALE
        small.settled = {key: ending for key, ending in self.settled.items() if key not in self.near_misses}
        return small

    def next(self, best: Version) -> RankedProposal | None:
        proposals = sorted(
            [*self.proposals(best), *self._bundles(best)], key=lambda x: (self.preference_for(x).rank, _priority(x))
        )
        goal = self.goal_for(best)
        least = LEAST_SECONDS / goal.cost(Timing.of(best.trial)) if goal.objective == "total" else 0.0
        least = self.scale * max(LEAST_FRACTION, least)
        worthy = (ranked for ranked in proposals if ranked.fraction >= least or self.preference_for(ranked).is_required)
        # How fast a stuck script would run is unknown, so nothing is tried on it that trades speed for compile time.
        return next((x for x in worthy if self._is_open(x) and not (best.stuck and x.rule.may_slow_calls)), None)

    def follow(self, ranked: RankedProposal, best: Version, intermediate: Version) -> None:
        """Offer a change that lost alone again, each time with one that applies only after it."""
        rules = [rule for rule in self.rules if rule.name in ranked.rule.followers]
        first = ranked.proposal
        for follower in self._permitted(intermediate, rules, self.goal_for(best))[:MOST_FOLLOWERS]:
            both = dataclasses.replace(
                follower.proposal,
                variant=f"{first.variant} with {follower.rule.name} {follower.proposal.variant}".strip(),
                line=first.line,
                file=first.file,
                place=first.place,
                change=f"{first.change}, and {follower.proposal.change}",
                comment=first.comment,
            )
            if follower.fraction >= LEAST_FRACTION:
                self.proposals(best).append(
                    RankedProposal(ranked.rule, both, ranked.fraction, ranked.steps + follower.steps)
                )

    def _bundles(self, best: Version) -> Iterator[RankedProposal]:
        """Join each change that lost alone with those that it enables."""
        proposals = self.proposals(best)
        for first in (ranked for ranked in proposals if self.settled.get(ranked.key, ("",))[0] == "reverted"):
            yield from filter(None, (bundle(first, second) for second in proposals))

    def settle(self, ranked: RankedProposal, outcome: Outcome) -> None:
        self.settled[ranked.key] = (outcome, ranked.fraction)
        while outcome == "kept" and (pin := self.pin_on(ranked)):
            self.met.append(pin)

    def _is_open(self, ranked: RankedProposal) -> bool:
        pinned_variants = [pin.name for pin in self.met if pin.name.startswith(f"{ranked.rule.name}:")]
        if pinned_variants and ranked.steps[0].name not in pinned_variants and not self.pin_on(ranked):
            return False
        if ranked.key in self.settled:
            outcome, fraction = self.settled[ranked.key]
            return outcome == "reverted" and ranked.fraction > RETRY_GROWTH * max(fraction, LEAST_FRACTION)
        # What breaks one variant at a place breaks the others.
        siblings = [outcome for key, (outcome, _) in self.settled.items() if key[:2] == ranked.key[:2]]
        return self.preference_for(ranked).is_required or all(outcome in ("reverted", "kept") for outcome in siblings)
