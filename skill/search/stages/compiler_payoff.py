"""Takes back a change that makes the script depend on the runtime, unless it is well ahead of doing without."""

import dataclasses
import math

from ...results import Alternative
from ...versions import Change, Version
from ..quick_search import Chain, quick_search
from ..scheduler import Scheduler, hypothesis_of
from ..state import Search

# One run must be this much better than the last to be followed.
LEAST_GAIN = 1.1
# Runs get short where changes gain much, so an alternative gets the time of this many runs of its first version.
SEARCH_RUNS = 1.5
OUT_OF_REACH = 2.0


def _is_out_of_reach(search: Search, start: Version, others: Scheduler) -> bool:
    """Tell whether the other rules would stay far behind, even if each saved all that it hopes to."""
    hopes = {ranked.rule.name: ranked.fraction for ranked in reversed(others.proposals(start))}
    left = math.prod(1 - min(1.0, fraction) for fraction in hopes.values())
    pools = (search.judge.stopwatch.pool(version.candidate) for version in (start, search.best))
    return left * search.judge.goal.ratio(next(pools), next(pools)).low > OUT_OF_REACH


def _imports_runtime(change: Change) -> bool:
    proposal, statement = change.ranked.proposal, b"from tc_runtime import"
    return proposal.candidate.source.count(statement) > proposal.parent.source.count(statement)


def check_payoff(search: Search) -> None:
    judge = search.judge
    # Nothing that a spec has pinned or saved is taken back.
    own = [x for x in search.kept[search.replayed :] if not search.tuning.pins(x.ranked.steps)]
    if (change := next((x for x in own if x.ranked.rule.least_advantage), None)) is None:
        return
    rule, start = change.ranked.rule, change.parent
    others = [other for other in search.scheduler.rules if other is not rule]
    quick = search.scheduler_of([other for other in others if not other.is_tuning])
    # A long job that has clearly gained is not worth minutes of search for a way to the same gain without the runtime.
    has_paid = start.trial.record.cut and change.measurement.gain.low > OUT_OF_REACH
    is_needed = any(_imports_runtime(other) for other in search.kept if other.ranked.rule is not rule)
    if start.stuck or has_paid or is_needed or _is_out_of_reach(search, start, quick):
        return
    search.say(f"Looking for the best version without {rule.name}")
    chain = quick_search(judge, start, quick, LEAST_GAIN, SEARCH_RUNS * start.trial.seconds)
    candidate = judge.with_trees(chain[-1][1].proposal.candidate) if chain else start.candidate
    if (measured := judge.stopwatch.try_compare(candidate, search.best.candidate, judge.goal)) is None:
        return
    changes = [hypothesis_of(ranked, parent.candidate, judge.original.candidate) for parent, ranked in chain]
    search.alternative = Alternative(rule.name, changes, measured)
    # If the alternative also needs the runtime, going back to it would spare the user nothing.
    is_enough = any(name.endswith(".py") for name in candidate.files) and measured.gain.estimate > 1 / LEAST_GAIN
    if measured.gain.estimate < (rule.least_advantage or 1) and not is_enough:
        scheduler = search.scheduler_of(others)
        scheduler.settled = {key: ending for key, ending in quick.settled.items() if ending[0] == "reverted"}
        _go_back(
            search, change, chain, scheduler, f"only {measured.gain} ahead of the best version without {rule.name}"
        )


def _go_back(search: Search, change: Change, chain: Chain, scheduler: Scheduler, reason: str) -> None:
    """Search again from before a kept change. If that ends well behind after all, the change stays."""
    search.say(f"  {reason}")
    attempts, best, first_scheduler, count = search.attempts, search.best, search.scheduler, len(search.attempts)
    withdrawn = [at for at, attempt in enumerate(attempts) if attempt.outcome == "kept"][len(change.parent.changes) :]
    search.go_to(change.parent)
    search.scheduler = scheduler
    try:
        if chain:
            search.attempt_together(chain, "the changes of that version")
        search.try_proposals()
    finally:
        pools = (search.judge.stopwatch.pool(version.candidate) for version in (search.best, best))
        if search.judge.goal.ratio(next(pools), next(pools)).estimate >= (change.ranked.rule.least_advantage or 1):
            search.go_to(best)
            search.scheduler = first_scheduler
            withdrawn, reason = list(range(count, len(attempts))), "well behind the version that was kept"
        for index in (index for index in withdrawn if attempts[index].outcome == "kept"):
            attempts[index] = dataclasses.replace(attempts[index], outcome="reverted", reason=reason)
