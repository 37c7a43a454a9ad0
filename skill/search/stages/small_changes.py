"""Tries the small changes that are left after the large ones."""

from ..quick_search import quick_search
from ..state import NEAR_MISS, Search

# Small changes are sought only while a run takes less than this fraction of the budget.
RUN_FRACTION = 1 / 20


def try_small_changes(search: Search) -> None:
    """Judge together the changes that are too small to prove one by one."""
    judge, best = search.judge, search.best
    if judge.goal_for(best).objective != "total":
        return
    scheduler = search.scheduler.for_small_changes()
    if best.trial.seconds < RUN_FRACTION * search.budget.seconds and scheduler.next(best):
        search.announce("Looking for small changes")
        # The best version's own run shared the machine with others.
        start = judge.unverified_run(best.candidate, best)
        chain = quick_search(judge, start, scheduler, NEAR_MISS) if start.trial.finished else []
        if chain[1:] or any(ranked.key not in search.scheduler.near_misses for _, ranked in chain):
            search.attempt_together(chain, "the small changes")
