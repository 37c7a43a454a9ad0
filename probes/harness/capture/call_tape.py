"""Lets a slow original follow a fast candidate through a long run.

The candidate writes every result of one function to a tape. The original then runs its own code, but takes those
results from the tape in place of computing them. At a few calls it does compute, with its own arguments and live
state, and both results are recorded for comparison.
"""

import contextlib
import os
import pickle
import sys
import time
from collections.abc import Callable
from typing import Any

from ..observers.gates import is_traced
from ..observers.tensorflow_torch import by_value
from ..protocol import TAPE_FILE, SpotCheck, TapeFacts, TrialPlan
from ..values import map_leaves, number_kind, numbers_in
from .function_replay import like
from .number_table import Numbers

LONGEST_TAPE_BYTES = 1 << 29


class CallTape:
    def __init__(self, plan: TrialPlan, numbers: Numbers) -> None:
        self.plan = plan
        self.numbers = numbers
        self.facts = TapeFacts()
        self.path = plan.tape or os.path.join(plan.scratch, TAPE_FILE)
        self.offset = 0
        self.ends_at = float("inf")
        self.template: Any = None  # the last computed result, whose types those from the tape take

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if is_traced():
            return function(*args, **kwargs)
        if time.perf_counter() > self.ends_at or (self.offset > LONGEST_TAPE_BYTES and not self.plan.tape):
            self._stop()
        result = (self._follow if self.plan.tape else self._record)(lambda: function(*args, **kwargs))
        self.facts.calls += 1
        if self.facts.calls == 1:
            self.ends_at = time.perf_counter() + self.plan.tape_seconds
        return result

    def _stop(self) -> None:
        self.facts.stopped = True
        sys.exit()

    def _record(self, compute: Callable[[], Any]) -> Any:
        result = compute()
        with open(self.path, "ab") as tape:
            pickle.dump(_arrays_in(result), tape)
            self.offset = tape.tell()
        return result

    def _follow(self, compute: Callable[[], Any]) -> Any:
        taped = None
        with open(self.path, "rb") as tape, contextlib.suppress(EOFError):
            tape.seek(self.offset)
            taped, self.offset = pickle.load(tape), tape.tell()
        if taped is None:
            return self._stop()
        if self.facts.calls + 1 in self.plan.spot_checks or len(taped) != len(numbers_in(self.template)):
            self.template = compute()
            own = _arrays_in(self.template)
            items = (self.numbers.of_tree("spot check", arrays) for arrays in (own, taped))
            self.facts.spot_checks.append(SpotCheck(self.facts.calls + 1, *items))
            if len(own) != len(taped):
                self._stop()
        # Also after a check the result is the candidate's, so that rounding cannot lead the two runs apart.
        values = iter(taped)
        return map_leaves(lambda leaf: like(leaf, next(values)) if number_kind(leaf) else leaf, self.template)


def _arrays_in(tree: Any) -> list[Any]:
    return [by_value(leaf) for leaf in numbers_in(tree)]
