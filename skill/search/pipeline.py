"""Runs the stages of a search in order."""

from collections.abc import Callable, Sequence
from typing import get_args

from ...probes.approximations import Approximation
from ...probes.errors import BudgetSpent
from ..results import Attempt
from .stages.ablation import measure_alone
from .stages.compiler_payoff import check_payoff
from .stages.final_timing import confirm
from .stages.long_run import check_long_run, seconds_needed
from .stages.saved_winners import replay_winners
from .stages.small_changes import try_small_changes
from .state import Search

# A change that will be withheld is measured only on a script that takes less than these seconds.
WITHHELD_RUN_SECONDS = 8.0

# Runs after the built-in rules, and hands each of its own proposals to `Search.attempt`.
Proposer = Callable[[Search], None]


def run_loop(
    search: Search, isolate: bool = False, allowed: Sequence[Approximation] = (), proposer: Proposer | None = None
) -> None:
    """Run every stage. However that ends, `search` holds the best verified version."""
    try:
        try:
            with search.budget.held_back(seconds_needed(search)):
                replay_winners(search)
                if not search.is_repeat:
                    search.try_proposals()
                    check_payoff(search)
                    try_small_changes(search)
                if proposer:
                    proposer(search)
                _approximate(search, allowed)
                if isolate:
                    measure_alone(search)
        except BudgetSpent:
            search.note = "The budget ended before every change was tried. Raise --budget for more."
        check_long_run(search)
        if search.kept:
            confirm(search)
    except BudgetSpent:
        search.note = "The budget ended before the last confirmation. Raise --budget for more."
    except KeyboardInterrupt:
        search.note = "The search was interrupted."
        search.budget.cancel()


def _approximate(search: Search, allowed: Sequence[Approximation]) -> None:
    """Try the approximate rules. They come last, since no exact change could be verified after one of these."""
    won = [step.rule for step in search.tuning.winners]
    rules = [rule for rule in search.rules if rule.name in won or not search.is_repeat]
    for kind in get_args(Approximation):
        scheduler = search.scheduler_of([rule for rule in rules if rule.approximation == kind])
        if not (ranked := scheduler.next(search.best)):
            continue
        record = search.best.trial.record
        if kind in allowed or (record.whole_seconds < WITHHELD_RUN_SECONDS and not record.open_ended):
            search.attempt(ranked, withhold=kind not in allowed)
        else:
            reason = f"not tried, since it changes the results a little. To try it, pass --allow {kind}"
            search.attempts.append(Attempt(search.hypothesis_of(ranked, search.best.candidate), "withheld", reason))
