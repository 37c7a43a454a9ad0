"""A saving may show only at the real size, so changes that won nothing at a small one get a run there."""

from collections.abc import Sequence

from ..probes.candidate import Candidate
from ..rewriters import saved_tree
from ..rewriters.evidence import Stake
from ..rewriters.rule import Rule
from .agenda import Lead
from .judge import Version
from .results import Attempt
from .scaling import Scaling
from .search import Search

MOST_TRIES = 4
# Of the time left, for one run; verifying at two sizes comes after it.
RUN_SHARE = 0.7


def _tries(search: Search, rules: Sequence[Rule]) -> list[tuple[Version, Lead]]:
    """A saved tree comes first where there are networks, since its gain grows fastest with the size."""
    agenda = search.agenda_of([rule for rule in rules if not rule.allowance])
    parent = search.best if search.kept else search.original

    def is_tree(lead: Lead) -> bool:
        return lead.rule.name == saved_tree.RULE.name and lead.proposal.stake != Stake()

    tries = [(parent, lead) for lead in agenda.leads(parent)]
    # A change that keeps the full state has left no networks, so a tree has to replace it.
    may_replace = not any(is_tree(lead) or search.tuning.pins(lead.steps) for lead, _ in search.kept)
    if may_replace and not any(is_tree(lead) for _, lead in tries):
        tries += [(search.original, lead) for lead in agenda.leads(search.original) if is_tree(lead)]
    return sorted(tries, key=lambda one: (agenda.wish_for(one[1]).rank, not is_tree(one[1])))[:MOST_TRIES]


def rescue(search: Search, scaling: Scaling, rules: Sequence[Rule]) -> None:
    """Unless the best version finishes at the real size, keep the first exact change with which it does."""
    judge = search.judge

    def finishes(candidate: Candidate, share: float = RUN_SHARE) -> bool:
        return scaling.at_real_size(candidate, judge, share).trial.finished

    if search.kept and (finishes(search.best.candidate, 1.0) or search.kept[-1][0].rule.allowance):
        return
    for parent, lead in _tries(search, rules):
        hypothesis = search.hypothesis_of(lead, parent.candidate)
        search.say(f"Trying {hypothesis.rule} at line {hypothesis.line}, at the real size")
        candidate = judge.planted(lead.proposal.candidate)
        if not finishes(candidate):
            continue
        verification, trial = judge.verify(candidate, parent, None)
        if trial and verification.verdict == "equal":
            measured = judge.stopwatch.glance(parent.candidate, candidate, judge.goal)
            judge.stopwatch.glance(search.original.candidate, candidate, judge.goal)
            earlier = [] if parent is search.original else search.kept
            # A change that lost the last confirmation, or is replaced, is still marked as kept.
            stays = (x for x in search.attempts if (earlier if x.outcome == "kept" else x.hypothesis != hypothesis))
            search.attempts = list(stays)
            search.attempts.append(Attempt(hypothesis, "kept", "with it, the real size finishes", measured))
            search.best, search.kept = Version(candidate, trial, verification), [*earlier, (lead, measured)]
            search.confirmation, search.note = None, ""
            return
