"""Chooses the next hypothesis: the one with the most at stake that has not been settled."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ..probes.candidate import Candidate
from ..probes.timing import Goal, Timing
from ..rewriters.evidence import Evidence
from ..rewriters.linking import modules_to_read
from ..rewriters.program import Program
from ..rewriters.rule import Obstacle, Proposal, Rule
from ..rewriters.source import original_line
from .judge import Version
from .results import Hypothesis, Outcome
from .spec_names import Step
from .specs import Decision, Tuning, Wish

# A smaller share of the objective could not be told from noise in a few runs.
LEAST_SHARE = 0.12
# Nobody waits for a trial in order to save less.
LEAST_SECONDS = 0.7
# Changes that are judged together need only this part of those two.
SMALL_SCALE = 0.35
# One that lost on time is tried again once its share of what is left has grown this much.
RETRY_GROWTH = 1.6
MOST_FOLLOWERS = 2


@dataclass(frozen=True)
class Lead:
    rule: Rule
    proposal: Proposal
    share: float  # of the objective, that it might save
    bundled: tuple[Step, ...] = ()  # if it is more than one
    together: bool = False  # it was measured only with other changes

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.bundled or (Step.of(self.rule.name, self.proposal),)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.rule.name, self.proposal.place, self.proposal.variant


def hypothesis_of(lead: Lead, parent: Candidate, original: Candidate) -> Hypothesis:
    proposal, file = lead.proposal, lead.proposal.file or original.script.name
    line = original_line(original.content_of(file), parent.content_of(file), proposal.line)
    return Hypothesis(lead.rule.name, proposal.variant, line, proposal.change, file, original.place(file, line))


def survey(version: Version, rules: Sequence[Rule], goal: Goal) -> tuple[list[Lead], list[tuple[Rule, Obstacle]]]:
    """What the rules propose for a version, most promising first, and where they had to decline."""
    candidate, record = version.candidate, version.trial.record
    evidence = Evidence(Program(candidate, modules_to_read(candidate, record)), record)
    leads, obstacles = [], []
    for rule in rules:
        for found in rule.propose(evidence):
            if isinstance(found, Obstacle):
                obstacles.append((rule, found))
            else:
                leads.append(Lead(rule, found, evidence.share(found.stake, goal)))
    return sorted(leads, key=_priority), obstacles


def _priority(lead: Lead) -> tuple[bool, float]:
    return lead.rule.is_tuning, -lead.share


def bundle(first: Lead, second: Lead) -> Lead | None:
    """A change together with one that it enables: jit with scan."""
    enabled = first.rule.name in second.rule.enablers and not second.proposal.variant
    if not enabled or first.proposal.parent != second.proposal.parent:
        return None
    joined = first.proposal.joined(second.proposal, second.rule.name)
    return Lead(first.rule, joined, first.share, first.steps + second.steps) if joined else None


class Agenda:
    def __init__(self, rules: Sequence[Rule], goal_for: Callable[[Version], Goal], tuning: Tuning) -> None:
        self.rules = rules
        self.goal_for = goal_for
        self.tuning = tuning
        self.scale = 1.0  # of the least that must be at stake
        self.met: list[Decision] = []  # pins whose change has been kept
        self.settled: dict[tuple[str, str, str], tuple[Outcome, float]] = {}
        self.near_misses: set[tuple[str, str, str]] = set()
        self.surveys: dict[Candidate, list[Lead]] = {}

    def leads(self, version: Version) -> list[Lead]:
        if version.candidate not in self.surveys:
            self.surveys[version.candidate] = self._permitted(version, self.rules, self.goal_for(version))
        return self.surveys[version.candidate]

    def _permitted(self, version: Version, rules: Sequence[Rule], goal: Goal) -> list[Lead]:
        return [lead for lead in survey(version, rules, goal)[0] if not self.tuning.ban_on(lead.steps[0].name)]

    def find(self, version: Version, step: Step) -> Lead | None:
        """A saved change at its place or, where an edit has taken that away, at the most promising one."""
        rules = [rule for rule in self.rules if rule.name == step.rule]
        leads = [x for x in self._permitted(version, rules, self.goal_for(version)) if x.steps[0].name == step.name]
        there = [lead for lead in leads if step.place in ("", lead.proposal.place)]
        return next(iter(there or [lead for lead in leads if lead.share >= LEAST_SHARE]), None)

    def wish_for(self, lead: Lead) -> Wish:
        return min((self.tuning.wish_for(step, self.met) for step in lead.steps), key=lambda wish: wish.rank)

    def pin_on(self, lead: Lead) -> Decision | None:
        decision = self.wish_for(lead).decision
        return decision if decision and decision.action == "pin" else None

    def for_small_changes(self) -> "Agenda":
        """Of the changes that have too little at stake for an attempt of their own, or narrowly lost theirs."""
        small = Agenda([rule for rule in self.rules if not rule.least_advantage], self.goal_for, self.tuning)
        small.met, small.scale = list(self.met), SMALL_SCALE
        small.settled = {key: ending for key, ending in self.settled.items() if key not in self.near_misses}
        return small

    def next(self, best: Version) -> Lead | None:
        leads = sorted([*self.leads(best), *self._bundles(best)], key=lambda x: (self.wish_for(x).rank, _priority(x)))
        goal = self.goal_for(best)
        # Even a spec's wish for shorter imports waits until they count.
        leads = [lead for lead in leads if goal.with_imports or not lead.rule.saves_imports]
        least = LEAST_SECONDS / goal.cost(Timing.of(best.trial)) if goal.objective == "total" else 0.0
        least = self.scale * max(LEAST_SHARE, least)
        worthy = (lead for lead in leads if lead.share >= least or self.wish_for(lead).is_firm)
        return next(filter(self._is_open, worthy), None)

    def follow(self, lead: Lead, best: Version, stepping_stone: Version) -> None:
        """Offer a change that lost alone again, each time with one that applies only after it."""
        rules = [rule for rule in self.rules if rule.name in lead.rule.followers]
        first = lead.proposal
        for follower in self._permitted(stepping_stone, rules, self.goal_for(best))[:MOST_FOLLOWERS]:
            both = dataclasses.replace(
                follower.proposal,
                variant=f"{first.variant} with {follower.rule.name} {follower.proposal.variant}".strip(),
                line=first.line,
                file=first.file,
                place=first.place,
                change=f"{first.change}, and {follower.proposal.change}",
                comment=first.comment,
            )
            if follower.share >= LEAST_SHARE:
                self.leads(best).append(Lead(lead.rule, both, lead.share, lead.steps + follower.steps))

    def _bundles(self, best: Version) -> Iterator[Lead]:
        """Of the changes that lost alone."""
        leads = self.leads(best)
        for first in (lead for lead in leads if self.settled.get(lead.key, ("",))[0] == "reverted"):
            yield from filter(None, (bundle(first, second) for second in leads))

    def settle(self, lead: Lead, outcome: Outcome) -> None:
        self.settled[lead.key] = (outcome, lead.share)
        while outcome == "kept" and (pin := self.pin_on(lead)):
            self.met.append(pin)

    def _is_open(self, lead: Lead) -> bool:
        pinned_variants = [pin.name for pin in self.met if pin.name.startswith(f"{lead.rule.name}:")]
        if pinned_variants and lead.steps[0].name not in pinned_variants and not self.pin_on(lead):
            return False
        if lead.key in self.settled:
            outcome, share = self.settled[lead.key]
            return outcome == "reverted" and lead.share > RETRY_GROWTH * max(share, LEAST_SHARE)
        # What breaks one variant at a place breaks the others.
        siblings = [outcome for key, (outcome, _) in self.settled.items() if key[:2] == lead.key[:2]]
        return self.wish_for(lead).is_firm or all(outcome in ("reverted", "kept") for outcome in siblings)
