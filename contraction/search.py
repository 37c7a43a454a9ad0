"""Spends a budget on finding trees for one network, and tabulates them."""

import contextlib
import functools
import importlib.util
import time
from collections.abc import Iterator
from dataclasses import dataclass

from .costs import GRADIENT_PASSES, Cost, cost_of
from .network import Network, Tree
from .process_pool import Spread, locally
from .schedule import SHORTEST_TASK_SECONDS, Schedule
from .slicing import sliced
from .tasks import Found, Problem, Task, finished, perform

_REMEDIES = {
    "omeco": "Use Python 3.12 on Linux x86-64, where it comes with tc-optimize, or `pip install omeco` with Rust.",
    "kahypar": "Run `pip install kahypar`.",
}
# Searching may take this fraction of the time that the best tree so far is predicted to run, over all calls.
SEARCH_FRACTION = 0.5
SHORTEST_SEARCH_SECONDS = 0.5


@dataclass(frozen=True)
class Row:
    """The repeats of one method with one setting. The times are those of the best repeat."""

    method: str
    write_weight: float | None
    slicer: str
    tree: Tree
    cost: Cost
    median: Cost
    repeats: int
    search_seconds: float
    slicing_seconds: float
    fits: bool


def unavailable() -> dict[str, str]:
    """Return the methods that are not installed, each with its remedy."""
    return {name: remedy for name, remedy in _REMEDIES.items() if importlib.util.find_spec(name) is None}


def default_tree(network: Network) -> Tree:
    """Find a tree by the greedy method of TensorCircuit's default contractor."""
    from opt_einsum import paths

    inputs = [frozenset(map(str, term)) for term in network.inputs]
    sizes = {str(index): size for index, size in enumerate(network.sizes)}
    steps = paths.ssa_greedy_optimize(inputs, frozenset(map(str, network.output)), sizes)
    return Tree(tuple((step[0], step[1]) for step in steps if len(step) == 2))


def default_row(network: Network, max_elements: int | None = None, gradient: bool = False) -> Row:
    started, tree = time.perf_counter(), default_tree(network)
    seconds, cost = time.perf_counter() - started, cost_of(network, tree)
    return Row("default", None, "", tree, cost, cost, 1, seconds, 0.0, cost.fits(max_elements, gradient))


def search(
    network: Network,
    seconds: float,
    *,
    max_elements: int | None = None,
    gradient: bool = False,
    calls: int | None = None,
    shortest: float = SHORTEST_SEARCH_SECONDS,
    spread: Spread = locally,
) -> list[Row]:
    """Search for trees, and return at least one row: those that fit first, and among them the cheapest first.

    With `calls`, it ends once more search cannot pay, though not before `shortest` seconds.
    """
    started, problem = time.monotonic(), Problem(network, max_elements, gradient)
    default = default_row(network)
    schedule = Schedule(problem, unavailable())
    schedule.found.append(Found("default", None, "", default.tree, default.cost, default.search_seconds, 0.0))

    passes = GRADIENT_PASSES if gradient else 1

    def left() -> float:
        fitting = [one.cost.seconds for one in schedule.found if problem.fits(one.cost)]
        worth = SEARCH_FRACTION * calls * min(fitting) * passes if calls and fitting else seconds
        return min(seconds, max(shortest, worth)) - (time.monotonic() - started)

    def tasks() -> Iterator[Task]:
        while (remaining := left()) > SHORTEST_TASK_SECONDS:
            yield schedule.next_task(time.monotonic() - started, remaining)

    if len(network.inputs) > 2:
        with contextlib.closing(spread(perform, tasks(), left())) as results:
            for result in results:
                schedule.found.append(result)
                if left() < 0:
                    break
    if not problem.fits((best := min(schedule.found, key=problem.rank)).cost):
        slicer = functools.partial(sliced, network)
        last = finished(problem, best.method, best.write_weight, best.tree, best.search_seconds, "built-in", slicer)
        if last.tree != best.tree:
            schedule.found.append(last)
    groups: dict[object, list[Found]] = {}
    for one in sorted(schedule.found, key=problem.rank):
        groups.setdefault((one.method, one.write_weight, one.slicer), []).append(one)
    return [
        Row(**vars(group[0]), median=group[len(group) // 2].cost, repeats=len(group), fits=problem.fits(group[0].cost))
        for group in groups.values()
    ]
