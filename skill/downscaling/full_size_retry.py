"""Gives changes that won nothing at a small size a run at the real one, where a saving may first show."""

import contextlib

from ...probes.errors import BudgetSpent
from ...probes.profiling.profile import why_unfinished
from ...probes.project.candidate import Candidate
from ...probes.timing.ab_test import Unfinished
from ...probes.verification.verdict import Verification
from ...rewriters.profile_view import EstimatedSaving
from ...rewriters.rules.contraction import saved_tree
from ..results import Attempt
from ..search.state import Search
from ..versions import RankedProposal, Version
from .downscale import Downscaling, Refused

MOST_TRIES = 4
# Of the time left, for one run; verifying at two sizes comes after it.
RUN_FRACTION = 0.7


def _tries(search: Search) -> list[tuple[Version, RankedProposal]]:
    """List the changes to try. A saved tree comes first, since its gain grows fastest with the size."""
    scheduler = search.scheduler_of([rule for rule in search.rules if not rule.approximation])

    def is_tree(ranked: RankedProposal) -> bool:
        return ranked.rule.name == saved_tree.RULE.name and ranked.proposal.saving != EstimatedSaving()

    tries = [(search.best, ranked) for ranked in scheduler.proposals(search.best)]
    # A change that keeps the full state has left no networks, so a tree has to replace it.
    may_replace = not any(is_tree(x.ranked) or search.tuning.pins(x.ranked.steps) for x in search.kept)
    if may_replace and not any(is_tree(ranked) for _, ranked in tries):
        tries += [(search.original, ranked) for ranked in scheduler.proposals(search.original) if is_tree(ranked)]
    return sorted(tries, key=lambda one: (scheduler.preference_for(one[1]).rank, not is_tree(one[1])))[:MOST_TRIES]


def _retry(search: Search, downscaling: Downscaling) -> None:
    """Unless the best version finishes at the real size, keep the first exact change with which it does."""
    judge = search.judge

    def finishes(candidate: Candidate, fraction: float = RUN_FRACTION) -> bool:
        return downscaling.at_real_size(candidate, judge, fraction).trial.finished

    if search.kept and (finishes(search.best.candidate, 1.0) or search.kept[-1].ranked.rule.approximation):
        return
    for parent, ranked in _tries(search):
        hypothesis = search.hypothesis_of(ranked, parent.candidate)
        search.say(f"Trying {hypothesis.rule} at line {hypothesis.line}, at the real size")
        candidate = judge.with_trees(ranked.proposal.candidate)
        if not finishes(candidate):
            continue
        verification, trial = judge.verify(candidate, parent, None)
        if trial and verification.verdict == "equal":
            measured = judge.stopwatch.compare_once(parent.candidate, candidate, judge.goal)
            judge.stopwatch.compare_once(search.original.candidate, candidate, judge.goal)
            # A change that lost the last confirmation, or is replaced, is still marked as kept.
            stays = (
                x for x in search.attempts if (parent.changes if x.outcome == "kept" else x.hypothesis != hypothesis)
            )
            search.attempts = list(stays)
            search.attempts.append(Attempt(hypothesis, "kept", "with it, the real size finishes", measured))
            search.go_to(Version(candidate, trial, verification).after(parent, ranked, measured))
            search.note = ""
            return


def finish_at_real_size(search: Search, downscaling: Downscaling, written: Version) -> Verification:
    """Take the result of a search at a smaller size to the real one, or give it up. `written` is the original there."""
    search.budget.reserve = 0
    with contextlib.suppress(BudgetSpent, Unfinished, KeyboardInterrupt):
        if search.budget.seconds:  # an interrupted search has none
            _retry(search, downscaling)
    try:
        if (measured := search.measurement) is None:
            size = downscaling.smaller[-1].size
            raise Refused(f"{why_unfinished(written.trial)} At {size} it finishes, and no change was better there.")
        search.at_real_size = downscaling.restore(search.judge, search.best, measured)
    except Refused as refusal:
        search.go_to(search.original)
        search.note = ""
        return Verification("unverified", str(refusal))
    return search.best.verification
