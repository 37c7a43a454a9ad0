"""A quick search, by one unverified run for each hypothesis, for how far some rules would get."""

import dataclasses
from collections.abc import Sequence

from ..probes.candidate import Candidate
from ..probes.timing import Timing
from ..probes.trials import Trial
from ..rewriters.rule import Rule
from .agenda import Agenda, hypothesis_of
from .judge import Judge, Version
from .results import Hypothesis
from .specs import Tuning

# One run must be this much better than the last to be followed.
LEAST_GAIN = 1.1
MOST_RUNS = 5


def _cost(judge: Judge, trial: Trial) -> float:
    """Of the script alone, without the replays that follow it in some trials."""
    return judge.goal.cost(Timing.of(dataclasses.replace(trial, seconds=trial.record.seconds)))


def scouted(judge: Judge, best: Version, rules: Sequence[Rule], tuning: Tuning) -> tuple[Candidate, list[Hypothesis]]:
    agenda, changes = Agenda([rule for rule in rules if not rule.is_tuning], judge.goal_for, tuning), []
    for _ in range(MOST_RUNS):
        if not (lead := agenda.next(best)):
            break
        sketch = judge.sketch(lead.proposal.candidate, best)
        is_comparable = sketch.trial.finished and not judge.verifier.doubt(sketch.candidate)
        is_better = is_comparable and _cost(judge, best.trial) > LEAST_GAIN * _cost(judge, sketch.trial)
        agenda.settle(lead, "kept" if is_better else "reverted")
        if is_better:
            changes.append(hypothesis_of(lead, best.candidate, judge.original.candidate))
            best = sketch
    return best.candidate, changes
