"""Estimates how far some rules would get, by one unverified run for each proposal."""

import dataclasses
import math

from ...probes.running.trial import Trial
from ...probes.timing.ab_test import Timing
from ..versions import RankedProposal, Version
from .judge import Judge
from .scheduler import Scheduler

MOST_RUNS = 5

# Changes that each build on the one before, with the version that each changes.
Chain = list[tuple[Version, RankedProposal]]


def _cost(judge: Judge, trial: Trial) -> float:
    """Return the cost of the script alone, without the replays that follow it in some trials."""
    return judge.goal.cost(Timing.of(dataclasses.replace(trial, seconds=trial.record.seconds)))


def quick_search(
    judge: Judge, best: Version, scheduler: Scheduler, least_gain: float, seconds: float = math.inf
) -> Chain:
    """Follow each change whose one run is `least_gain` times as good as the last. None starts after `seconds`."""
    chain: Chain = []
    for _ in range(MOST_RUNS):
        if seconds <= 0 or not (ranked := scheduler.next(best)):
            break
        unverified = judge.unverified_run(ranked.proposal.candidate, best)
        seconds -= unverified.trial.seconds
        is_comparable = unverified.trial.finished and not judge.verifier.doubt(unverified.candidate)
        is_better = is_comparable and _cost(judge, best.trial) > least_gain * _cost(judge, unverified.trial)
        scheduler.settle(ranked, "kept" if is_better else "reverted")
        if is_better:
            chain.append((best, ranked))
            best = unverified
    return chain
