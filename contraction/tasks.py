"""One piece of a search: plain data in and out, so that it can run in any process on any machine."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from . import with_cotengra
from .costs import Cost, cost_of, elements
from .network import Network, Tree
from .with_omeco import Annealed

# Tensors that one of OMECO's sweeps passes in a second.
_ANNEALED_PER_SECOND = 1.5e6


@dataclass(frozen=True)
class Problem:
    network: Network
    max_elements: int | None
    gradient: bool

    def fitted(self, tree: Tree, slicer: Callable[[Tree, int], Tree]) -> Tree:
        """Slices to ever smaller tensors until the tree fits, or they are no larger than the output."""
        floor = elements(self.network, self.network.output)
        cost, target = cost_of(self.network, tree), self.max_elements
        while target and not cost.fits(self.max_elements, self.gradient):
            target = min(target, cost.largest - 1)
            tree = slicer(tree, max(target, floor))
            if target <= floor:
                break
            cost, target = cost_of(self.network, tree), target // 2 or 1
        return tree


@dataclass(frozen=True)
class Task:
    problem: Problem
    method: str
    write_weight: float
    seconds: float  # an aim, which no library keeps exactly


@dataclass(frozen=True)
class Found:
    method: str
    write_weight: float | None
    slicer: str  # empty if none was needed
    tree: Tree
    cost: Cost
    search_seconds: float
    slicing_seconds: float


def perform(task: Task) -> list[Found]:
    problem, network, weight = task.problem, task.problem.network, task.write_weight
    found: list[Found] = []

    def by_cotengra(tree: Tree, target: int) -> Tree:
        return with_cotengra.sliced(network, tree, target, weight, reconfigure=True)

    def keep(method: str, tree: Tree, seconds: float, name: str, slicer: Callable[[Tree, int], Tree]) -> None:
        started = time.perf_counter()
        fitted = problem.fitted(tree, slicer)
        name, slicing = ("", 0.0) if fitted is tree else (name, time.perf_counter() - started)
        found.append(Found(method, weight, name, fitted, cost_of(network, fitted), seconds, slicing))

    started = time.perf_counter()
    if task.method in ("omeco", "hybrid"):
        sweeps = int(task.seconds * _ANNEALED_PER_SECOND / len(network.inputs))
        run = Annealed(network, sweeps, weight, problem.max_elements)
        if task.method == "omeco":
            seconds = time.perf_counter() - started
            keep("omeco", run.tree, seconds, "omeco", lambda _, target: run.sliced(target, sweeps // 20))
            return found
        tree = run.tree
    else:
        tree = with_cotengra.tuned(network, task.method, task.seconds, weight)
    tree = with_cotengra.reconfigured(network, tree, weight)
    keep(task.method, tree, time.perf_counter() - started, "cotengra", by_cotengra)
    return found
