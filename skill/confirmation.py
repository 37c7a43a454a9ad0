"""The headline comes from new runs of the delivered file, since the search's own were selected for being good."""

from ..probes.timing import Unfinished
from .search import Search


def confirm(search: Search) -> None:
    """If the gain does not hold, nothing is kept."""
    search.say("Confirming with cold runs of the final script")
    search.runner.reserve = 0
    judge, delivered = search.judge, search.delivered
    stopwatch, original = judge.stopwatch, search.original.candidate
    try:
        stopwatch.pool(delivered).append(stopwatch.time(delivered))
        # Where the saved winners were all that was tried, nothing was selected by the original's time.
        if len(search.attempts) > search.replayed and not search.is_beyond_doubt(delivered):
            stopwatch.pool(original).append(stopwatch.time(original))
        search.confirmation = measured = stopwatch.compare(original, delivered, search.goal)
    except Unfinished as stop:
        search.note, search.kept = f"The last confirmation did not finish: {stop}", []
        return
    fits_only_now = judge.max_memory and measured.memory.is_gain
    if not (measured.gain.is_gain or fits_only_now):
        search.note, search.kept = f"The gain did not hold in new runs: {measured.gain}.", []
