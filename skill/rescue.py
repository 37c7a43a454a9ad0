"""A saving may show only at the real size, so changes that won nothing at a small one get a run there."""

from collections.abc import Sequence

from ..probes.candidate import Candidate
from ..rewriters.rule import Rule
from .judge import Version
from .results import Attempt
from .scaling import Scaling
from .search import Search

MOST_TRIES = 4
# Of the time left, for one run; verifying at two sizes comes after it.
RUN_SHARE = 0.7


def rescue(search: Search, scaling: Scaling, rules: Sequence[Rule]) -> None:
    """Unless the best version finishes at the real size, keep the first exact change with which it does."""
    judge, parent = search.judge, search.best if search.kept else search.original

    def finishes(candidate: Candidate, share: float = RUN_SHARE) -> bool:
        return scaling.at_real_size(candidate, share * search.runner.remaining, judge.max_memory).finished

    if search.kept and (finishes(parent.candidate, 1.0) or search.kept[-1][0].rule.allowance):
        return
    agenda = search.agenda_of([rule for rule in rules if not rule.allowance])
    for lead in sorted(agenda.leads(parent), key=lambda lead: agenda.wish_for(lead).rank)[:MOST_TRIES]:
        candidate = lead.proposal.candidate
        hypothesis = search.hypothesis_of(lead, parent.candidate)
        search.say(f"Trying {hypothesis.rule} at line {hypothesis.line}, at the real size")
        if not finishes(candidate):
            continue
        verification, trial = judge.verify(candidate, parent, None)
        if trial and verification.verdict == "equal":
            measured = judge.stopwatch.glance(parent.candidate, candidate, judge.goal)
            judge.stopwatch.glance(search.original.candidate, candidate, judge.goal)
            # A change that lost the last confirmation is still marked as kept.
            stays = (x for x in search.attempts if (search.kept if x.outcome == "kept" else x.hypothesis != hypothesis))
            search.attempts = list(stays)
            search.attempts.append(Attempt(hypothesis, "kept", "with it, the real size finishes", measured))
            search.best, search.kept = Version(candidate, trial, verification), [*search.kept, (lead, measured)]
            search.confirmation, search.note = None, ""
            return
