"""Ranks a search's best trees by measurement, since FLOPs predict a tree's time only roughly."""

import dataclasses
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...contraction.costs import GRADIENT_PASSES, Cost, cost_of
from ...contraction.network import Network, Tree
from ...contraction.process_pool import locally
from ...contraction.search import Row, default_row
from ...probes.running.machine import available_bytes
from .benchmark_worker import Speed, TreeBenchmark, as_merged, numbered_speed
from .capture_networks import LARGEST_COPIES, WRITTEN_COPIES, Captured

MOST_FINALISTS = 3
# A tree with more than this many times the best one's work has no chance.
WIDEST_FIELD = 4
# Of a sliced tree that is predicted to take longer, one slice is timed.
LONGEST_WHOLE_SECONDS = 1.0


@dataclass(frozen=True)
class Finalist:
    row: Row
    speed: Speed | None = None
    projected: bool = False  # one slice was timed
    reason: str = ""  # why there is no speed


def _obstacle(captured: Captured, cost: Cost, seconds: float) -> str:
    held = WRITTEN_COPIES * cost.write // cost.slices if captured.gradient else LARGEST_COPIES * cost.largest
    if held * np.dtype(captured.dtype).itemsize > available_bytes():
        return "too large for the free memory"
    passes = GRADIENT_PASSES if captured.gradient else 1
    return "too slow for the budget" if cost.seconds * passes > seconds else ""


def _one_slice(network: Network, tree: Tree) -> Network:
    sizes = tuple(1 if index in tree.sliced else size for index, size in enumerate(network.sizes))
    return dataclasses.replace(network, sizes=sizes)


def _measured(captured: Captured, network: Network, rows: Sequence[Row], seconds: float, stock: bool) -> list[Finalist]:
    finalists, jobs = [], {}
    each = seconds / (3 * len(rows))  # one each for compiling, the first call and a steady one
    for number, row in enumerate(rows):
        projected = bool(row.tree.sliced and _obstacle(captured, row.cost, min(each, LONGEST_WHOLE_SECONDS)))
        part = _one_slice(network, row.tree) if projected else network
        if not (reason := _obstacle(captured, cost_of(part, row.tree), each)):
            timed, tree = (captured.raw, None) if stock else (part, row.tree)
            jobs[number] = TreeBenchmark(
                timed, tree, captured.dtype, captured.backend, captured.traced, captured.gradient
            )
        finalists.append(Finalist(row, None, projected and not reason, reason or "did not finish"))
    # One at a time, so that they do not disturb each other.
    for number, speed in locally(numbered_speed, iter(jobs.items()), seconds, 1, captured.python):
        one = finalists[number]
        steady = speed.steady_seconds * (min(one.row.cost.slices, 10**200) if one.projected else 1)
        finalists[number] = Finalist(one.row, dataclasses.replace(speed, steady_seconds=steady), one.projected)
    return finalists


def rank(
    captured: Captured, rows: Sequence[Row], seconds: float, calls: int, max_memory: int | None = None
) -> list[Finalist]:
    """Sort trees by the measured time to compile and make `calls` calls. Those not measured follow, in their order."""
    field = {row.cost: row for row in reversed(rows) if row.fits == rows[0].fits}
    near = [row for row in rows if field.get(row.cost) is row and row.cost.work <= WIDEST_FIELD * rows[0].cost.work]

    def merit(one: Finalist) -> tuple[bool, float]:
        if one.speed is None:
            return False, math.inf
        is_over = max_memory is not None and (one.speed.memory_bytes or 0) > max_memory
        return is_over, one.speed.compile_seconds + calls * one.speed.steady_seconds

    return sorted(_measured(captured, captured.network, near[:MOST_FINALISTS], seconds, stock=False), key=merit)


def baseline(captured: Captured, seconds: float, max_elements: int | None = None) -> Finalist | None:
    """Measure TensorCircuit's own contractor on the unsimplified network. Return None if it finds no path in time."""
    started = time.monotonic()
    for network in list(locally(as_merged, iter([captured.raw]), seconds, 1, captured.python)):
        row = default_row(network, max_elements, captured.gradient)
        return _measured(captured, network, [row], seconds - (time.monotonic() - started), stock=True)[0]
    return None


def break_even(finalist: Finalist, default: Finalist | None, search_seconds: float) -> int | None:
    """Count the calls after which the search and the compilation are repaid. Return None if never, or not known.

    A default that could not be measured is taken to do its work at the finalist's rate.
    """
    if finalist.speed is None or default is None:
        return None
    ours = finalist.speed
    theirs = default.speed or dataclasses.replace(
        ours, steady_seconds=ours.steady_seconds * (default.row.cost.seconds / finalist.row.cost.seconds)
    )
    saved = theirs.steady_seconds - ours.steady_seconds
    return (
        max(1, math.ceil((search_seconds + ours.compile_seconds - theirs.compile_seconds) / saved))
        if saved > 0
        else None
    )
