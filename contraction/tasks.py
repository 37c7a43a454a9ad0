"""One piece of a search: plain data in and out, so that it can run in any process on any machine."""

import functools
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

from .costs import WRITE_WEIGHT, Cost, cost_of, elements
from .finders import cotengra_finder
from .finders.annealing import HOTTEST, annealed
from .finders.omeco_finder import Annealed
from .finders.sweep import sweeps
from .network import Network, Tree
from .slicing import sliced

# A first run of OMECO finds its pace on this machine, by passing about so many tensors.
_PACING_TENSORS = 100_000
_MOST_TAKEN_BACK = 3

Slicer = Callable[[Tree, int], Tree]


@dataclass(frozen=True)
class Problem:
    network: Network
    max_elements: int | None
    gradient: bool

    def fits(self, cost: Cost) -> bool:
        return cost.fits(self.max_elements, self.gradient)

    def rank(self, found: "Found", write_weight: int = WRITE_WEIGHT) -> tuple[bool, int]:
        return not self.fits(found.cost), found.cost.flops + write_weight * found.cost.write

    def fitted(self, tree: Tree, slicer: Slicer) -> Tree:
        """Slice to ever smaller tensors until the tree fits, or they are no larger than the output."""
        floor = elements(self.network, self.network.output)
        cost, target = cost_of(self.network, tree), self.max_elements
        while target and not self.fits(cost):
            target = min(target, cost.largest - 1)
            tree = slicer(tree, max(target, floor))
            if target <= floor:
                break
            cost, target = cost_of(self.network, tree), target // 2 or 1
        return tree


@dataclass(frozen=True)
class Found:
    method: str
    write_weight: float | None
    slicer: str  # empty if none was needed
    tree: Tree
    cost: Cost
    search_seconds: float
    slicing_seconds: float


@dataclass(frozen=True)
class Task:
    problem: Problem
    method: str
    write_weight: float
    seconds: float  # an aim, which no library keeps exactly
    start: Found | None = None  # for annealing


def finished(
    problem: Problem, method: str, weight: float | None, tree: Tree, seconds: float, name: str, slicer: Slicer
) -> Found:
    """Slice a tree if it has to be, and return it with its cost."""
    started = time.perf_counter()
    tree = problem.fitted(tree, slicer)
    name, slicing = (name, time.perf_counter() - started) if tree.sliced else ("", 0.0)
    return Found(method, weight, name, tree, cost_of(problem.network, tree), seconds, slicing)


def _refined(task: Task, start: Found) -> Found:
    """Anneal a tree, take some of its slices back, and slice again with more annealing in between."""
    problem, network, weight = task.problem, task.problem.network, task.write_weight
    started, tree = time.perf_counter(), start.tree
    # With a gradient, the limit is on all tensors together; the width at which they fitted stands in for it.
    limit = start.cost.largest if problem.gradient and tree.sliced else problem.max_elements
    kept = random.sample(tree.sliced, max(0, len(tree.sliced) - random.randint(0, _MOST_TAKEN_BACK)))
    tree, rounds = Tree(tree.steps, tuple(sorted(kept))), 1 + len(tree.sliced) - len(kept)
    for _ in range(rounds):
        tree = annealed(network, tree, task.seconds / rounds, weight, limit, random.choice(HOTTEST))
        if limit and (largest := cost_of(network, tree).largest) > limit:
            tree = sliced(network, tree, max(limit, largest // 2))
    seconds = start.search_seconds + time.perf_counter() - started
    return finished(problem, task.method, weight, tree, seconds, "built-in", functools.partial(sliced, network))


@functools.lru_cache(maxsize=1)
def _passes_per_second(network: Network) -> float:
    """Measure OMECO's pace by the difference of two runs, since each also builds a first tree."""
    passes, times = max(2, _PACING_TENSORS // len(network.inputs)), []
    for count in (2, 2, 2 + passes):  # the first loads the library
        started = time.perf_counter()
        Annealed(network, count, WRITE_WEIGHT)
        times.append(time.perf_counter() - started)
    return passes / max(times[2] - times[1], times[2] / 2)


def perform(task: Task) -> Found:
    if task.start:
        return _refined(task, task.start)
    problem, network, weight, started = task.problem, task.problem.network, task.write_weight, time.perf_counter()

    def done(tree: Tree, name: str, slicer: Slicer) -> Found:
        return finished(
            problem,
            task.method,
            None if task.method == "sweep" else weight,
            tree,
            time.perf_counter() - started,
            name,
            slicer,
        )

    if task.method == "sweep":
        works = {}
        for tree in sweeps(network):
            works[tree] = cost_of(network, tree).work
            if time.perf_counter() - started > task.seconds:
                return done(min(works, key=works.__getitem__), "built-in", functools.partial(sliced, network))
    if task.method in ("omeco", "hybrid"):
        passes = int(task.seconds * _passes_per_second(network))
        run = Annealed(network, passes, weight, problem.max_elements)
        if task.method == "omeco":
            # OMECO's slicer falls short where it has picked an index of the output.
            return done(run.tree, "omeco", lambda _, target: sliced(network, run.sliced(target, passes // 20), target))
        tree = run.tree
    else:
        tree = cotengra_finder.tuned(network, task.method, task.seconds, weight)
    tree = cotengra_finder.reconfigured(network, tree, weight)
    deadline = time.perf_counter() + task.seconds
    return done(tree, "cotengra", lambda tree, target: cotengra_finder.sliced(network, tree, target, weight, deadline))
