"""Times the delivered file anew for the headline, since the search's own runs were selected for being good."""

from ....probes.timing.ab_test import Unfinished
from ..state import Search

# The headline projects hours from this run, so it samples each capped loop for longer than the search does.
LONGEST_SAMPLE_SECONDS = 4.0
SAMPLE_FRACTION = 1 / 60
# An original whose time is projected from its profile alone is timed too, unless that takes more of what is left.
RETIMING_FRACTION = 1 / 4
# The pace of a few seconds can be off by half, and a fast script is cheap to run again.
PROJECTED_RUNS = 3


def _rests_on_few_iterations(search: Search) -> bool:
    original, stopwatch = search.original, search.judge.stopwatch
    is_affordable = original.trial.seconds < RETIMING_FRACTION * search.budget.remaining
    return original.trial.record.cut and original.candidate in stopwatch.only_profiled and is_affordable


def confirm(search: Search) -> None:
    """Time the final script against the original, and give up every change if the gain does not hold."""
    search.say("Confirming the gain with new runs of the final script")
    search.budget.reserve = 0
    judge, delivered = search.judge, search.delivered
    stopwatch, original = judge.stopwatch, search.original.candidate
    sample = min(LONGEST_SAMPLE_SECONDS, SAMPLE_FRACTION * search.budget.remaining)
    try:
        stopwatch.pool(delivered).append(stopwatch.time(delivered, sample_seconds=sample))
        # Where the saved winners were all that was tried, nothing was selected by the original's time.
        is_selected = len(search.attempts) > search.replayed and not search.is_beyond_doubt(delivered)
        if is_selected or _rests_on_few_iterations(search):
            stopwatch.pool(original).append(stopwatch.time(original, sample_seconds=sample))
        for _ in range(PROJECTED_RUNS - 1) if search.best.trial.record.cut else ():
            if stopwatch.walls[delivered] < RETIMING_FRACTION * search.budget.remaining:
                stopwatch.pool(delivered).append(stopwatch.time(delivered, sample_seconds=sample))
        search.confirmation = measured = stopwatch.compare(original, delivered, search.goal)
    except Unfinished as stop:
        search.note = f"The last confirmation did not finish: {stop}"
        search.go_to(search.original)
        return
    fits_only_now = judge.max_memory and measured.memory.is_gain
    if not (measured.gain.is_gain or fits_only_now):
        search.note = f"The gain did not hold in new runs: {measured.gain}."
        search.go_to(search.original)
