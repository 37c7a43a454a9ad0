"""Measures a second run of a script, which finds its programs in JAX's persistent compilation cache."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from ..errors import BudgetSpent, Skipped
from ..project.candidate import Candidate
from ..running.child_environment import cache_settings
from ..running.trial import Trial
from ..timing.ab_test import Goal, Stopwatch, Timing, Unfinished
from ..timing.statistics import Ratio
from ..verification.compare_outputs import DOUBLE, SINGLE, Results, Sides, compare_outputs
from .flags import compile_seconds, files_naming

# The experiment costs three runs, so compiling must be at least this long, and this fraction of the whole run.
LEAST_SECONDS = 1.5
LEAST_FRACTION = 0.25
RUNS = 3
SUGGESTED_FOLDER = "$HOME/.cache/jax"


@dataclass(frozen=True)
class Rerun:
    cold: Timing
    warm: Timing
    gain: Ratio  # of the whole run
    cache_bytes: int
    settings: dict[str, str]  # environment variables


def _require_promise(candidate: Candidate, trial: Trial, cold: list[Timing]) -> None:
    record = trial.record
    if not trial.finished:
        raise Skipped("the script did not finish")
    # The observed run may have shared the machine.
    compiling = min([compile_seconds(record), *(timing.staging for timing in cold)])
    if compiling < max(LEAST_SECONDS, LEAST_FRACTION * (record.seconds + record.skipped_seconds)):
        raise Skipped(f"a compilation cache could save only {compiling:.1f} s")
    if files_naming("compilation_cache", candidate, record):
        raise Skipped("the script sets up a compilation cache of its own")


def measure(stopwatch: Stopwatch, candidate: Candidate, trial: Trial) -> Rerun:
    """One run fills the cache, one checks the results against the observed `trial`, and one is timed."""
    runner, cold = stopwatch.runner, stopwatch.pool(candidate)
    _require_promise(candidate, trial, cold)
    if runner.budget.remaining < (RUNS + (not cold)) * trial.seconds:
        raise BudgetSpent
    cache = tempfile.mkdtemp(dir=runner.scratch)
    try:
        cold = cold or [stopwatch.time(candidate)]
        stopwatch.time(candidate, cache=cache)
        checked = runner.observe_again(candidate, trial, cache=cache)
        if not checked.finished:
            raise Unfinished(checked)
        tolerance = SINGLE if trial.record.circuits.single_precision else DOUBLE
        for agreement in compare_outputs(Sides(Results(trial), None, Results(checked), tolerance)):
            if agreement.fault or agreement.doubt:
                raise Skipped(f"with a warm cache, {agreement.fault or agreement.doubt}")
        warm = stopwatch.time(candidate, cache=cache)
    except Unfinished as stop:
        raise Skipped(f"a run did not finish: {stop}") from None
    size = sum(path.stat().st_size for path in Path(cache).rglob("*"))
    return Rerun(Timing.typical(cold), warm, Goal().ratio(cold, [warm]), size, cache_settings(SUGGESTED_FOLDER))
