"""Searches contraction trees for each of a script's networks, and measures the best."""

import dataclasses
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from ...contraction.process_pool import Spread, locally
from ...contraction.search import Row, default_row, search
from ...probes.errors import BudgetSpent, ScriptError, UsageError
from ...probes.project.candidate import Candidate
from ...probes.running.runner import Runner
from . import benchmark_trees as finalists
from .benchmark_trees import Finalist
from .capture_networks import Captured, capture

# Of the budget, at most.
CAPTURE_FRACTION = 0.5
# Of one network's time.
SEARCH_FRACTION = 0.6
# Of what the search leaves. The default contractor gets the rest.
FINALISTS_FRACTION = 0.75
# So many of the costliest networks get the larger part of the time, and have their finalists measured.
MOST_MEASURED = 4
SHORTEST_SECONDS = 1.0
# Enough for a row of each method, even where the search will never pay.
SURVEY_SECONDS = 5.0


@dataclass(frozen=True)
class Searched:
    captured: Captured  # with the calls that the user expects
    max_elements: int | None
    rows: list[Row]
    search_seconds: float
    finalists: list[Finalist]  # the best first
    default: Finalist | None

    @property
    def best(self) -> Row:
        return self.finalists[0].row if self.finalists else self.rows[0]

    def break_even(self, finalist: Finalist) -> int | None:
        return finalists.break_even(finalist, self.default, self.search_seconds)


@dataclass(frozen=True)
class Paths:
    networks: list[Searched]  # the costliest first
    unsearched: int
    caveat: str  # why the script may have more networks


def searched(
    captured: Captured,
    seconds: float,
    max_memory: int | None,
    measure: bool,
    spread: Spread,
    say: Callable[[str], None],
) -> Searched:
    started, limit = time.monotonic(), captured.max_elements(max_memory) if max_memory else None
    say(f"Searching for {captured.file}:{captured.line}, {len(captured.network.inputs)} tensors")
    rows = search(
        captured.network,
        seconds * SEARCH_FRACTION if measure else seconds,
        max_elements=limit,
        gradient=captured.gradient,
        calls=captured.calls,
        shortest=SURVEY_SECONDS if measure else SHORTEST_SECONDS,
        spread=spread,
    )
    spent = time.monotonic() - started
    if not measure:
        return Searched(captured, limit, rows, spent, [], None)
    say("Measuring the finalists")
    ranked = finalists.rank(captured, rows, (seconds - spent) * FINALISTS_FRACTION, captured.calls, max_memory)
    default = finalists.baseline(captured, seconds - (time.monotonic() - started), limit)
    return Searched(captured, limit, rows, spent, ranked, default)


def paths(
    runner: Runner, script: Candidate, calls: int | None, max_memory: int | None, say: Callable[[str], None]
) -> Paths:
    say(f"Capturing the networks of {script.script.name}")
    try:
        found = capture(runner, script, CAPTURE_FRACTION * runner.budget.seconds)
    except BudgetSpent:
        raise UsageError("The budget ended before the script had run. Raise --budget.") from None
    if not found.networks and found.caveat:
        raise ScriptError(f"No network was captured, since {found.caveat}")
    networks = [dataclasses.replace(x, calls=calls or x.calls) for x in found.networks]
    networks.sort(key=lambda x: -math.log(x.calls * (1 + default_row(x.network).cost.work)))
    spread: Spread = runner.cluster.spread if runner.cluster else locally
    done: list[Searched] = []
    for number, captured in enumerate(networks):
        if done and runner.budget.remaining < SHORTEST_SECONDS:
            break
        measure, left = number < MOST_MEASURED, len(networks) - number
        seconds = runner.budget.remaining / (min(left, MOST_MEASURED + 1 - number) if measure else left)
        try:
            done.append(searched(captured, max(seconds, SHORTEST_SECONDS), max_memory, measure, spread, say))
        except KeyboardInterrupt:
            if not done:
                raise
            break
    return Paths(done, len(networks) - len(done), found.caveat)
