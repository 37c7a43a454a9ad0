"""What is left after the large changes: small ones, and the imports."""

from ..probes.xla_flags import seconds_after_imports
from .scout import scouted
from .search import NEAR_MISS, Search

# Small changes are sought only while a run takes less than this share of the budget.
POLISH_RUN_SHARE = 1 / 20
# Shorter imports are worth a second script of their own only if they could save this share of the run,
# and the script works for this long after them.
IMPORTS_ALONE_SHARE = 0.2
IMPORTS_ALONE_SECONDS = 1.5


def polish(search: Search) -> None:
    """Changes that are too small to prove one by one are judged together."""
    judge, best = search.judge, search.best
    if judge.goal_for(best).objective != "total":
        return
    agenda = search.agenda.for_small_changes()
    if best.trial.seconds < POLISH_RUN_SHARE * search.runner.budget and agenda.next(best):
        search.announce("Looking for small changes")
        # The best version's own run shared the machine with others.
        start = judge.sketch(best.candidate, best)
        chain = scouted(judge, start, agenda, NEAR_MISS) if start.trial.finished else []
        if chain[1:] or any(lead.key not in search.agenda.near_misses for _, lead in chain):
            search.attempt_together(chain, "the small changes")


def shorten_imports(search: Search) -> None:
    """After the challenge, whose rival would lack it."""
    rules = [rule for rule in search.agenda.rules if rule.saves_imports]
    is_wished = any(wish.name.partition(":")[0] == rule.name for wish in search.tuning.wishes for rule in rules)
    is_due = search.kept or rules == search.agenda.rules or is_wished
    works = seconds_after_imports(search.best.trial.record) >= IMPORTS_ALONE_SECONDS
    with search.counting_imports():
        lead = search.agenda_of(rules).next(search.best)
        if lead and (is_due or (works and lead.share >= IMPORTS_ALONE_SHARE)):
            search.attempt(lead)
