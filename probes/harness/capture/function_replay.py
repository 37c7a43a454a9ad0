"""Records the inputs of the functions that do circuit work, and replays them after the script ends.

The original chooses what is replayed: its innermost calls from numbers to numbers that do circuit work.
Every other trial answers with its function of the same name, or else of the same shapes.
One with the same name and shapes may do no circuit work at all: that is called a closed form.
"""

import sys
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..observers.gates import is_staged
from ..observers.tensorflow_torch import builds_graph, by_value, framework_of, own_errors
from ..protocol import CallFacts, ReplayRequest, ReplayResult, TrialPlan
from ..values import is_array, is_numeric, is_tracer, map_leaves, number_kind, numbers_in, shape_of
from .number_table import Numbers

MOST_REPLAYS = 6
MOST_LOOKALIKES = 3
MOST_LEAVES = 500
# A function that takes longer than this each time is judged by the script's outputs alone.
SLOWEST_REPLAY_SECONDS = 8.0
# A closed form that is this much slower on new inputs than on the script's, plus the seconds below, has those stored.
STORED_FACTOR = 10
STORED_SECONDS = 1e-3
# A GPU adds in any order, so a call may repeat only to so many roundings: of its largest result, or of a state's norm.
REPEAT_ROUNDINGS = 32
# No round number, or shift and scale would cancel for a common result such as -1.
PERTURBATION_SHIFT = 0.6180339887


@dataclass
class Call:
    facts: CallFacts
    callee: Any
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    signature: str
    direct: bool
    staged: bool
    found_before: int
    result: Any = None
    seconds: float = 0.0


def _snapshot(tree: Any) -> Any:
    return map_leaves(_copy, tree)


def _copy(leaf: Any) -> Any:
    """Copy an array that can change in place, as an optimizer's variables do."""
    if type(leaf).__name__ == "ndarray":
        return leaf.copy()
    if not (is_array(leaf) and framework_of(leaf)) or is_tracer(leaf):
        return leaf
    if framework_of(leaf) == "pytorch":
        return leaf.detach().clone()
    return sys.modules["tensorflow"].Variable(by_value(leaf)) if hasattr(leaf, "assign") else leaf


def _is_within_rounding(first: Any, again: Any) -> bool:
    import numpy as np

    first, again = np.asarray(first), np.asarray(again)
    if first.dtype.kind not in "fc" or first.shape != again.shape:
        return first.dtype.kind != "O" and bool(np.array_equal(first, again, equal_nan=True))  # objects are no numbers
    largest = np.abs(first[np.isfinite(first)]).max(initial=1.0)
    return bool(np.allclose(first, again, 0, REPEAT_ROUNDINGS * np.finfo(first.dtype).eps * largest, equal_nan=True))


def _mean_seconds(calls: list[Call]) -> float:
    return sum(call.facts.seconds for call in calls) / max(1, sum(call.facts.calls for call in calls))


def _rejections() -> tuple[type[Exception], ...]:
    """Return the exceptions with which a function rejects its inputs, or asks for state that is gone."""
    general = (TypeError, ValueError, LookupError, ArithmeticError, AssertionError, NameError, RuntimeError)
    return (*general, *own_errors())


class FunctionReplay:
    def __init__(self, plan: TrialPlan) -> None:
        self.plan = plan
        self.calls: dict[int, Call] = {}  # the first working call of each site
        self.closed_forms: dict[ReplayRequest, list[Call]] = {}  # the first call of each site
        self.innermost: list[Call] = []
        self.innermost_sites: set[int] = set()
        self.found = 0  # calls so far that went through an innermost function

    def before(
        self, facts: CallFacts, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any], direct: bool
    ) -> Call | None:
        self.found += id(facts) in self.innermost_sites
        if facts.calls > 1:
            return None
        if builds_graph():  # its tensors may have no shapes, and end with the graph
            return None
        kwargs = OrderedDict(kwargs)  # as written, since the other script may pass them by position
        numbers = numbers_in((args, kwargs))
        if len(numbers) > MOST_LEAVES or all(number_kind(leaf) == "i" for leaf in numbers):
            return None
        # Real and complex are not told apart, since a rewrite may cast on either side of the call.
        signature = " ".join(f"{'if'[number_kind(leaf) != 'i']}{list(shape_of(leaf))}" for leaf in numbers)
        staged = not direct and is_staged()
        return Call(facts, callee, _snapshot((args, kwargs)), signature, direct, staged, self.found)

    def after(self, call: Call, result: Any, worked: bool, seconds: float) -> None:
        request = ReplayRequest(call.facts.label, call.signature)
        if not call.facts.working and call.direct and request in self.plan.replays and is_numeric(result):
            self.closed_forms.setdefault(request, []).append(call)
        if not worked or not is_numeric(result):
            return
        call.result, call.seconds = _snapshot(result), seconds - call.facts.staging_seconds
        self.calls[id(call.facts)] = call
        if call.direct and self.found == call.found_before:
            self.found += 1
            self.innermost.append(call)
            self.innermost_sites.add(id(call.facts))

    def perturbed(self, facts: CallFacts, result: Any) -> Any:
        if facts.label not in self.plan.perturbed_functions:
            return result
        scale, shift = 1 + self.plan.noise, PERTURBATION_SHIFT * self.plan.noise
        return map_leaves(lambda x: x * scale + shift if number_kind(x) in ("f", "c") else x, result)

    def choose(self, inputs_file: str) -> list[ReplayRequest]:
        """Choose the functions to replay, and save their inputs for the other trials."""
        import numpy as np

        chosen: dict[ReplayRequest, Call] = {}
        for call in sorted(self.innermost, key=lambda call: -call.facts.seconds):
            request = ReplayRequest(call.facts.label, call.signature)
            if len(chosen) < MOST_REPLAYS and request not in chosen and self._repeats(call):
                chosen[request] = call
        inputs: dict[str, Any] = {
            f"{index} {position}": by_value(leaf)
            for index, call in enumerate(chosen.values())
            for position, leaf in enumerate(numbers_in(call.arguments))
        }
        np.savez(inputs_file, **inputs)
        return list(chosen)

    def _repeats(self, call: Call) -> bool:
        """Tell whether the call still gives its first result; if not, it depends on hidden state."""
        if call.seconds > SLOWEST_REPLAY_SECONDS:
            return False
        try:
            again = numbers_in(call.callee(*_snapshot(call.arguments[0]), **_snapshot(call.arguments[1])))
            first = numbers_in(call.result)
            return all(_is_within_rounding(by_value(a), by_value(b)) for a, b in zip(first, again, strict=True))
        except _rejections():
            return False

    def answer(
        self, requests: list[ReplayRequest], inputs_file: str, numbers: Numbers, work_done: Callable[[], int]
    ) -> list[ReplayResult]:
        import numpy as np

        from .perturbed_inputs import input_rounds  # it imports NumPy, which the script must be the first to do

        results = []
        for index, request in enumerate(requests):
            with np.load(inputs_file) as saved:
                rounds = input_rounds([saved[name] for name in saved.files if name.startswith(f"{index} ")])
            alike = [call for call in self.calls.values() if call.signature == request.signature]
            alike.sort(key=lambda call: (not call.direct, -call.facts.seconds))
            named = [call for call in alike if call.facts.label == request.label]
            closed_forms = self.closed_forms.get(request, [])
            slowest = STORED_FACTOR * _mean_seconds(closed_forms) + STORED_SECONDS
            for call in named[:1] or closed_forms[:1] + alike[:MOST_LOOKALIKES]:
                is_closed_form, work = any(call is other for other in closed_forms), work_done()
                answers, seconds = self._results(call, rounds)
                # One that needs circuits or far more time for other inputs had the script's answers stored.
                if is_closed_form and (work_done() > work or min(seconds[1:], default=0.0) > slowest):
                    continue
                if items := [numbers.of_tree("replay", answer) for answer in answers]:
                    results.append(ReplayResult(index, call.facts.label, call.facts.site, items[0], items[1:]))
        return results

    def _results(self, call: Call, rounds: list[list[Any]]) -> tuple[list[Any], list[float]]:
        """Evaluate on the recorded inputs and then on perturbed ones. Return the results and the CPU time of each."""
        own = numbers_in(call.arguments)
        traced = [position for position, leaf in enumerate(own) if is_tracer(leaf)]
        inputs = [like(leaf, value) for leaf, value in zip(own, rounds[0], strict=True)]

        def evaluate(values: dict[int, Any]) -> Any:
            given = iter(values.get(position, value) for position, value in enumerate(inputs))
            args, kwargs = map_leaves(lambda leaf: next(given) if number_kind(leaf) else leaf, call.arguments)
            return call.callee(*args, **kwargs)

        # A function that the script calls under jit is replayed under jit.
        floats = [position for position, leaf in enumerate(own) if number_kind(leaf) != "i"]
        run = sys.modules["jax"].jit(evaluate) if call.staged and not call.facts.jitted else evaluate
        results, seconds = [], []
        for values in rounds:
            started = time.thread_time()
            try:
                results.append(run({at: like(own[at], values[at]) for at in {*floats, *traced}}))
            except _rejections():
                break
            seconds.append(time.thread_time() - started)
        return results, seconds


def like(own: Any, value: Any) -> Any:
    """Convert a recorded value to the type and precision that this script passes."""
    if not is_array(own):
        return value.item()
    if number_kind(own) == number_kind(value) or number_kind(own) == "c":
        value = value.astype(getattr(own.dtype, "name", str(own.dtype).removeprefix("torch.")))
    if str(type(own).__module__).startswith("numpy"):
        return value[()]
    if hasattr(own, "assign"):
        return sys.modules["tensorflow"].Variable(value)
    return sys.modules["tensorcircuit"].get_backend(framework_of(own) or "jax").convert_to_tensor(value)
