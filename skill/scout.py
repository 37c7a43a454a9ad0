"""A quick search, by one unverified run for each hypothesis, for how far some rules would get."""

import dataclasses
import math

from ..probes.timing import Timing
from ..probes.trials import Trial
from .agenda import Agenda, Lead
from .judge import Judge, Version

MOST_RUNS = 5

# Changes that each build on the one before, with the version that each changes.
Chain = list[tuple[Version, Lead]]


def _cost(judge: Judge, trial: Trial) -> float:
    """Of the script alone, without the replays that follow it in some trials."""
    return judge.goal.cost(Timing.of(dataclasses.replace(trial, seconds=trial.record.seconds)))


def scouted(judge: Judge, best: Version, agenda: Agenda, least_gain: float, seconds: float = math.inf) -> Chain:
    """Follows each change whose one run is `least_gain` times as good as the last. None starts after `seconds`."""
    chain: Chain = []
    for _ in range(MOST_RUNS):
        if seconds <= 0 or not (lead := agenda.next(best)):
            break
        sketch = judge.sketch(lead.proposal.candidate, best)
        seconds -= sketch.trial.seconds
        is_comparable = sketch.trial.finished and not judge.verifier.doubt(sketch.candidate)
        is_better = is_comparable and _cost(judge, best.trial) > least_gain * _cost(judge, sketch.trial)
        agenda.settle(lead, "kept" if is_better else "reverted")
        if is_better:
            chain.append((best, lead))
            best = sketch
    return chain
