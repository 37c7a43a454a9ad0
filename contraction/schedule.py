"""Decides what a search tries next, from what it has found so far."""

import itertools
import random
from collections.abc import Collection

from .costs import WRITE_WEIGHT
from .tasks import Found, Problem, Task

ANNEALED = " + annealing"
SHORTEST_TASK_SECONDS = 0.05
# Each method, with its weight of a written element, in the order of their first turns.
_METHODS = (("omeco", 16), ("sweep", 16), ("kahypar", 16), ("greedy", 16), ("hybrid", 16), ("omeco", 64), ("omeco", 8))
# Of the tasks that follow a new tree, each improves the best one by its own weight.
_ANNEALING_WEIGHTS = (WRITE_WEIGHT, 1, WRITE_WEIGHT, 64, WRITE_WEIGHT, 1)
# A method gets no further turn while its trees take this many times the work of the best method's.
_HOPELESS = 100
# A task takes this share of the time so far, so that a search that is cut short has lost little.
_TASK_SHARE = 1 / 6
# Of the time left, since no library keeps its time exactly and a late result is lost.
_LAST_TASK_SHARE = 0.6


class Schedule:
    def __init__(self, problem: Problem, missing: Collection[str]) -> None:
        self.problem = problem
        self.found: list[Found] = []
        self.methods = [x for x in _METHODS if x[0].replace("hybrid", "omeco") not in missing]
        self.weights = itertools.cycle(_ANNEALING_WEIGHTS)
        self.turn = 0

    def _best(self, weight: int = WRITE_WEIGHT, method: str = "") -> Found | None:
        among = (x for x in self.found if method in ("", x.method))
        return min(among, key=lambda x: self.problem.rank(x, weight), default=None)

    def _promising(self) -> list[tuple[str, int]]:
        works = {x: best.cost.work for x in self.methods if (best := self._best(method=x[0]))}
        return [x for x in works if works[x] <= _HOPELESS * min(works.values())] or self.methods

    def next_task(self, elapsed: float, left: float) -> Task:
        seconds = max(SHORTEST_TASK_SECONDS, min(_TASK_SHARE * elapsed, _LAST_TASK_SHARE * left))
        self.turn += 1
        if self.turn <= len(self.methods):
            return Task(self.problem, *self.methods[self.turn - 1], seconds)
        if self.turn % 3 == 0 and left > elapsed / 2:
            return Task(self.problem, *random.choice(self._promising()), seconds)
        weight = next(self.weights)
        start = self._best(weight)
        assert start
        return Task(self.problem, start.method.removesuffix(ANNEALED) + ANNEALED, weight, seconds, start)
