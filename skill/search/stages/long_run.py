"""Checks the winner beyond the caps on its loops, which is too slow to do for every candidate."""

import dataclasses

from ..state import Search

# The fraction of what is left of the budget that the search holds back for this stage.
HELD_BACK_FRACTION = 0.2


def seconds_needed(search: Search) -> float:
    return HELD_BACK_FRACTION * search.budget.remaining if search.original.trial.record.cut else 0.0


def check_long_run(search: Search) -> None:
    """Give up every change if the results part late in the run, or in the code after a capped loop."""
    version = search.best
    while version.changes and version.changes[-1].ranked.rule.approximation:  # their results are meant to differ
        version = version.changes[-1].parent
    if not (version.changes and version.verification.capped):
        return
    search.say("Checking the final script beyond the iterations compared so far")
    verification = search.judge.verifier.verify_rest(version.candidate, version.trial, version.verification)
    if verification.verdict == "equal":
        search.judge.stopwatch.extend(*verification.extension)
        search.go_to(dataclasses.replace(version, verification=verification) if version is search.best else search.best)
        return
    search.note = f"The changes were given up, since a longer run did not confirm them: {verification.reason}"
    for at, attempt in enumerate(search.attempts):
        if attempt.outcome == "kept":
            search.attempts[at] = dataclasses.replace(attempt, outcome=verification.verdict, reason=verification.reason)
    search.go_to(search.original)
