"""Decides what a search tries next, from what it has found so far."""

import itertools
import random
from collections.abc import Collection

from .costs import WRITE_WEIGHT
from .tasks import Found, Problem, Task

ANNEALED = " + annealing"
SHORTEST_TASK_SECONDS = 0.05
# Each method, with its weight of a written element, in the order of their first turns.
_METHODS = (("omeco", 16), ("sweep", 16), ("greedy", 16), ("hybrid", 16), ("omeco", 64), ("kahypar", 16), ("omeco", 8))
# The best tree is annealed for each of these weights in turn.
_ANNEALING_WEIGHTS = (WRITE_WEIGHT, 1, WRITE_WEIGHT, 0, WRITE_WEIGHT, 64)
# A method gets no further turn while its trees take this many times the work of the best method's.
_HOPELESS = 30
# A task takes this fraction of the time so far, so that a search that is cut short has lost little.
_TASK_FRACTION = 1 / 6
# A shorter run says little about its method.
_USEFUL_SECONDS_PER_TENSOR = 0.001
# Of the time left, since no library keeps its time exactly and a late result is lost.
_LAST_TASK_FRACTION = 0.5
# On a hard network no number of short runs makes up for a slow cooling. One run gets this fraction of the time left,
# once so many tasks have shown how much search can pay.
_LONG_RUN_FRACTION = 0.75
_LONG_RUN_AFTER = 3
# One trial of KaHyPar cannot be cut short, and takes up to about this long.
_KAHYPAR_SECONDS_PER_TENSOR = 0.01


class Schedule:
    """New trees take turns with annealing. The last third of the time goes to the best tree alone."""

    def __init__(self, problem: Problem, missing: Collection[str]) -> None:
        self.problem = problem
        self.found: list[Found] = []
        self.methods = [x for x in _METHODS if x[0].replace("hybrid", "omeco") not in missing]
        self.untried = list(self.methods)
        self.long_run_is_due = "omeco" not in missing
        self.started_from: list[Found] = []
        self.turns = itertools.cycle(["new", "new", "unannealed", "best", "best"])
        self.weights = itertools.cycle(_ANNEALING_WEIGHTS)

    def _new_method(self, left: float) -> tuple[str, int]:
        is_short = _KAHYPAR_SECONDS_PER_TENSOR * len(self.problem.network.inputs) > _LAST_TASK_FRACTION * left
        methods = [x for x in self.methods if not (is_short and x[0] == "kahypar")]
        for method in (x for x in self.untried if x in methods):
            self.untried.remove(method)
            return method
        works = [(x, one.cost.work) for x in methods for one in self.found if one.method == x[0]]
        least = min((work for _, work in works), default=0)
        return random.choice(sorted({x for x, work in works if work <= _HOPELESS * least}) or methods)

    def next_task(self, elapsed: float, left: float) -> Task:
        if self.long_run_is_due and len(self.found) > _LONG_RUN_AFTER:
            self.long_run_is_due = False
            # OMECO's slicer takes as long again.
            return Task(self.problem, "omeco", 0, _LONG_RUN_FRACTION * left / (1 + bool(self.problem.max_elements)))
        useful = min(_USEFUL_SECONDS_PER_TENSOR * len(self.problem.network.inputs), _TASK_FRACTION * left / 2)
        seconds = max(SHORTEST_TASK_SECONDS, min(max(useful, _TASK_FRACTION * elapsed), _LAST_TASK_FRACTION * left))
        turn = next(self.turns) if left > elapsed / 2 else "best"
        if turn == "new":
            return Task(self.problem, *self._new_method(left), seconds)
        fresh = [x for x in self.found if ANNEALED not in x.method and x not in self.started_from]
        among, weight = (fresh, WRITE_WEIGHT) if turn == "unannealed" and fresh else (self.found, next(self.weights))
        self.started_from.append(start := min(among, key=lambda x: self.problem.rank(x, weight)))
        return Task(self.problem, start.method.removesuffix(ANNEALED) + ANNEALED, weight, seconds, start)
