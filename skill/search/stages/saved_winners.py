"""Rebuilds the winners that a tuning spec has saved, and judges them first."""

from collections.abc import Sequence

from ...specs.names import SpecStep
from ...versions import Version
from ..judge import Judge
from ..quick_search import Chain
from ..scheduler import Scheduler, bundle
from ..state import Search


class Outdated(Exception):
    """The saved winners do not hold against the cached trials, so the script's inputs may have changed since."""


def replay_winners(search: Search) -> None:
    """Judge all saved winners in one attempt. If that fails, the next stage tries them one by one."""
    steps, tuning = _winners_to_replay(search.scheduler, search.original), search.tuning
    if chain := _chain_of_winners(search.judge, search.scheduler, steps):
        search.attempt_together(chain, "all saved winners")
        search.replayed = len(search.kept)
    if tuning.is_recalled and not search.kept:
        raise Outdated
    search.is_repeat = tuning.is_unchanged and sum(len(x.ranked.steps) for x in search.kept) == len(steps)


def _winners_to_replay(scheduler: Scheduler, original: Version) -> list[SpecStep]:
    tuning, rules = scheduler.tuning, {rule.name: rule for rule in scheduler.rules}
    winners = [step for step in tuning.winners if step.rule in rules]
    if tuning.is_unchanged or not winners:
        return winners
    # They could stand in the way of a newer pin or order, if that has a place in this script.
    newer = [preference for preference in tuning.preferences if not any(map(preference.covers, winners))]
    if any(preference.covers(ranked.steps[0]) for preference in newer for ranked in scheduler.proposals(original)):
        return []
    return winners


def _chain_of_winners(judge: Judge, scheduler: Scheduler, winners: Sequence[SpecStep]) -> Chain:
    """Apply the winners that still fit, each on top of the one before. Nothing is verified here."""
    chain: Chain = []
    enablers = {rule.name: rule.enablers for rule in scheduler.rules}
    version = judge.original
    for step in winners:
        if chain and chain[-1][0] is version:
            last = chain[-1][1]
            second = last.rule.name in enablers[step.rule] and not last.bundled and scheduler.find(version, step)
            if second and (both := bundle(last, second)):
                chain[-1] = version, both
                continue
            # A rule needs the profile of the very version that it changes.
            unverified = judge.unverified_run(last.proposal.candidate, judge.original)
            if unverified.trial.record.phases and unverified.trial.record.ending in ("finished", "deadline"):
                version = unverified
            else:
                chain.pop()
        if ranked := scheduler.find(version, step):
            chain.append((version, ranked))
    return chain
