"""A quick search, by one unverified run for each hypothesis, for how far some rules would get."""

from collections.abc import Sequence

from ..probes.candidate import Candidate
from ..probes.timing import Timing
from ..probes.verification import Verification
from ..rewriters.rule import Rule
from .agenda import Agenda, hypothesis_of
from .judge import Judge, Version
from .results import Hypothesis

# One run must be this much better than the last to be followed.
LEAST_GAIN = 1.1
MOST_RUNS = 5


def scouted(judge: Judge, best: Version, rules: Sequence[Rule]) -> tuple[Candidate, list[Hypothesis]]:
    agenda, changes = Agenda(rules, judge.goal), []
    for _ in range(MOST_RUNS):
        if not (lead := agenda.next(best)):
            break
        candidate = lead.proposal.candidate
        trial = judge.verifier.observe(candidate, judge.limit(best))
        costs = [judge.goal.cost(Timing.of(x)) for x in (best.trial, trial) if x.finished]
        is_better = trial.finished and costs[0] > LEAST_GAIN * costs[1] and not judge.verifier.doubt(candidate)
        agenda.settle(lead, "kept" if is_better else "reverted")
        if is_better:
            changes.append(hypothesis_of(lead, best.candidate, judge.original.candidate))
            best = Version(candidate, trial, Verification("unverified"))
    return best.candidate, changes
