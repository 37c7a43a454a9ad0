"""Chooses the next hypothesis: the one with the most at stake that has not been settled."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ..probes.candidate import Candidate
from ..probes.timing import Goal, Timing
from ..rewriters.evidence import Evidence
from ..rewriters.program import Program
from ..rewriters.rule import Obstacle, Proposal, Rule
from ..rewriters.source import original_line
from .judge import Version
from .results import Hypothesis, Outcome

# A smaller share of the objective could not be told from noise in a few runs.
LEAST_SHARE = 0.12
# Nobody waits for a trial in order to save less.
LEAST_SECONDS = 0.7
# One that lost on time is tried again once its share of what is left has grown this much.
RETRY_GROWTH = 1.6
MOST_FOLLOWERS = 2


@dataclass(frozen=True)
class Lead:
    rule: Rule
    proposal: Proposal
    share: float  # of the objective, that it might save

    @property
    def key(self) -> tuple[str, str, str]:
        return self.rule.name, self.proposal.place, self.proposal.variant


def hypothesis_of(lead: Lead, parent: Candidate, original: Candidate) -> Hypothesis:
    proposal = lead.proposal
    line = original_line(original.source, parent.source, proposal.line)
    return Hypothesis(lead.rule.name, proposal.variant, line, proposal.change)


def survey(version: Version, rules: Sequence[Rule], goal: Goal) -> tuple[list[Lead], list[tuple[Rule, Obstacle]]]:
    """What the rules propose for a version, most promising first, and where they had to decline."""
    evidence = Evidence(Program(version.candidate), version.trial.record)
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


class Agenda:
    def __init__(self, rules: Sequence[Rule], goal_for: Callable[[Version], Goal]) -> None:
        self.rules = rules
        self.goal_for = goal_for
        self.settled: dict[tuple[str, str, str], tuple[Outcome, float]] = {}
        self.surveys: dict[str, list[Lead]] = {}

    def leads(self, version: Version) -> list[Lead]:
        digest = version.candidate.digest
        if digest not in self.surveys:
            self.surveys[digest] = survey(version, self.rules, self.goal_for(version))[0]
        return self.surveys[digest]

    def next(self, best: Version) -> Lead | None:
        leads = sorted([*self.leads(best), *self._bundles(best)], key=_priority)
        goal = self.goal_for(best)
        least = LEAST_SECONDS / goal.cost(Timing.of(best.trial)) if goal.objective == "total" else 0.0
        return next((lead for lead in leads if lead.share >= max(LEAST_SHARE, least) and self._is_open(lead)), None)

    def follow(self, lead: Lead, best: Version, stepping_stone: Version) -> None:
        """Offer a change that lost alone again, each time with one that applies only after it."""
        rules = [rule for rule in self.rules if rule.name in lead.rule.followers]
        first = lead.proposal
        for follower in survey(stepping_stone, rules, self.goal_for(best))[0][:MOST_FOLLOWERS]:
            both = dataclasses.replace(
                follower.proposal,
                variant=f"{first.variant} with {follower.rule.name} {follower.proposal.variant}".strip(),
                line=first.line,
                place=first.place,
                change=f"{first.change}, and {follower.proposal.change}",
                comment=first.comment,
            )
            if follower.share >= LEAST_SHARE:
                self.leads(best).append(Lead(lead.rule, both, lead.share))

    def _bundles(self, best: Version) -> Iterator[Lead]:
        """A change that lost alone, together with one that it enables: jit with scan."""
        leads = self.leads(best)
        for first in (lead for lead in leads if self.settled.get(lead.key, ("",))[0] == "reverted"):
            for second in leads:
                enabled = first.rule.name in second.rule.enablers and not second.proposal.variant
                if (
                    enabled
                    and first.proposal.parent == second.proposal.parent
                    and (joined := first.proposal.joined(second.proposal, second.rule.name))
                ):
                    yield Lead(first.rule, joined, first.share)

    def settle(self, lead: Lead, outcome: Outcome) -> None:
        self.settled[lead.key] = (outcome, lead.share)

    def _is_open(self, lead: Lead) -> bool:
        if lead.key in self.settled:
            outcome, share = self.settled[lead.key]
            return outcome == "reverted" and lead.share > RETRY_GROWTH * share
        # What breaks one variant at a place breaks the others.
        siblings = [outcome for key, (outcome, _) in self.settled.items() if key[:2] == lead.key[:2]]
        return all(outcome in ("reverted", "kept") for outcome in siblings)
