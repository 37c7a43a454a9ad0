"""The loop: propose, judge, keep or revert, and confirm."""

from collections.abc import Callable, Sequence
from typing import get_args

from ..probes.allowances import Allowance
from ..probes.errors import BudgetSpent
from .challenge import challenge
from .confirmation import confirm
from .isolation import measure_alone
from .polish import polish, shorten_imports
from .replay import replay_winners
from .search import Search

# Runs after the built-in rules, and hands each of its own proposals to `Search.attempt`.
Proposer = Callable[[Search], None]


def run_loop(
    search: Search, isolate: bool = False, allowed: Sequence[Allowance] = (), proposer: Proposer | None = None
) -> None:
    """However it ends, `search` holds the best verified version."""
    try:
        try:
            replay_winners(search)
            if not search.is_repeat:
                search.climb()
                challenge(search)
                polish(search)
                shorten_imports(search)
            if proposer:
                proposer(search)
            _approximate(search, allowed)
            if isolate:
                measure_alone(search)
        except BudgetSpent:
            search.note = "The budget ended before every hypothesis was tried. Raise --budget for more."
        if search.kept:
            confirm(search)
    except BudgetSpent:
        search.note = "The budget ended before the last confirmation. Raise --budget for more."
    except KeyboardInterrupt:
        search.note, search.runner.budget = "The search was interrupted.", 0.0


def _approximate(search: Search, allowed: Sequence[Allowance]) -> None:
    """Last, since no exact change could be verified after one of these."""
    won = [step.rule for step in search.tuning.winners]
    rules = [rule for rule in search.rules if rule.name in won or not search.is_repeat]
    for kind in get_args(Allowance):
        agenda = search.agenda_of([rule for rule in rules if rule.allowance == kind])
        if lead := agenda.next(search.best):
            search.attempt(lead, withhold=kind not in allowed)
