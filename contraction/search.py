"""Spends a budget on finding trees for one network, and tabulates them."""

import contextlib
import importlib.util
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass

from . import with_cotengra
from .costs import FLOPS_PER_SECOND, WRITE_WEIGHT, Cost, cost_of
from .network import Network, Tree
from .tasks import Found, Problem, Task, perform
from .workers import Spread, locally

_REMEDIES = {
    "omeco": "Use Python 3.12 on Linux x86-64, where it comes with tc-optimize, or `pip install omeco` with Rust.",
    "kahypar": "Run `pip install kahypar`.",
}
# Searching may take this share of the time that the best tree so far is predicted to run, over all calls.
SEARCH_SHARE = 0.5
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
    """The methods that are not installed, each with its remedy."""
    return {name: remedy for name, remedy in _REMEDIES.items() if importlib.util.find_spec(name) is None}


def default_tree(network: Network) -> Tree:
    """What TensorCircuit's default contractor does with this network."""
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
    spread: Spread = locally,
) -> list[Row]:
    """At least one row; those that fit come first, the cheapest first. With `calls`, it ends once more cannot pay."""
    started, problem, missing = time.monotonic(), Problem(network, max_elements, gradient), unavailable()
    tree = default_tree(network)
    found = [Found("default", None, "", tree, cost_of(network, tree), time.monotonic() - started, 0.0)]

    def rank(one: Found) -> tuple[bool, int]:
        return not one.cost.fits(max_elements, gradient), one.cost.work

    def horizon() -> float:
        unfit, work = min(map(rank, found))
        if calls is None or unfit or work > seconds * FLOPS_PER_SECOND / SEARCH_SHARE:
            return seconds
        return min(seconds, max(SHORTEST_SEARCH_SECONDS, SEARCH_SHARE * calls * work / FLOPS_PER_SECOND))

    def tasks() -> Iterator[Task]:
        plan = [("omeco", 16), ("omeco", 8), ("hybrid", 16), ("greedy", 16), ("omeco", 64), ("kahypar", 16)]
        plan = [x for x in plan if {"hybrid": "omeco"}.get(x[0], x[0]) not in missing]
        for method, weight in itertools.cycle(plan):
            if (elapsed := time.monotonic() - started) > horizon():
                return
            yield Task(problem, method, weight, min(horizon() / 8, max(0.05, elapsed)))

    if len(network.inputs) > 2:
        with contextlib.closing(spread(perform, tasks(), seconds - (time.monotonic() - started))) as results:
            for result in results:
                found += result
                if time.monotonic() - started > horizon():
                    break
    if rank(best := min(found, key=rank))[0] and best.tree.steps:
        began = time.monotonic()
        tree = problem.fitted(best.tree, lambda x, size: with_cotengra.sliced(network, x, size, WRITE_WEIGHT, False))
        times = best.search_seconds, time.monotonic() - began
        found.append(Found(best.method, best.write_weight, "cotengra", tree, cost_of(network, tree), *times))
    groups: dict[object, list[Found]] = {}
    for one in sorted(found, key=rank):
        groups.setdefault((one.method, one.write_weight, one.slicer), []).append(one)
    return [
        Row(**vars(group[0]), median=group[len(group) // 2].cost, repeats=len(group), fits=not rank(group[0])[0])
        for group in groups.values()
    ]
