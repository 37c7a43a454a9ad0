"""Records the inputs of the functions that do circuit work, and replays them after the script ends.

The original chooses the probes: its innermost calls from numbers to numbers that do circuit work.
Every other trial answers them with its function of the same name, or else of the same shapes.
"""

import sys
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

from .circuits import is_staged
from .frameworks import builds_graph, by_value, framework_of, own_errors
from .numbers import Numbers
from .records import CallFacts, Plan, ProbeRequest, ProbeResult
from .values import is_array, is_numeric, is_tracer, leaves, map_leaves, number_kind, shape_of

MOST_PROBES = 6
MOST_LOOKALIKES = 3
MOST_LEAVES = 500
# A function that takes longer than this each time is judged by the script's outputs alone.
SLOWEST_PROBE_SECONDS = 8.0
# Positive, so that rates and durations stay valid; far from zero, where scripts often start.
PERTURBATIONS = ((0.05, 0.35), (0.4, 0.9))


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


def _numbers_in(tree: Any) -> list[Any]:
    return [leaf for leaf in leaves(tree) if number_kind(leaf)]


def _snapshot(tree: Any) -> Any:
    return map_leaves(_copy, tree)


def _copy(leaf: Any) -> Any:
    """Of an array that can change in place, as an optimizer's variables do."""
    if type(leaf).__name__ == "ndarray":
        return leaf.copy()
    if not (is_array(leaf) and framework_of(leaf)) or is_tracer(leaf):
        return leaf
    if framework_of(leaf) == "pytorch":
        return leaf.detach().clone()
    return sys.modules["tensorflow"].Variable(by_value(leaf)) if hasattr(leaf, "assign") else leaf


def _rejections() -> tuple[type[Exception], ...]:
    """How a function says that it does not accept these inputs, or needs state that is gone."""
    general = (TypeError, ValueError, LookupError, ArithmeticError, AssertionError, NameError, RuntimeError)
    return (*general, *own_errors())


class Boundaries:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.calls: dict[int, Call] = {}  # the first working call of each site
        self.innermost: list[Call] = []
        self.innermost_sites: set[int] = set()
        self.found = 0  # calls so far that went through a chosen probe

    def before(
        self, facts: CallFacts, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any], direct: bool
    ) -> Call | None:
        self.found += id(facts) in self.innermost_sites
        if facts.calls > 1:
            return None
        if builds_graph():  # its tensors may have no shapes, and end with the graph
            return None
        kwargs = OrderedDict(kwargs)  # as written, since the other script may pass them by position
        numbers = _numbers_in((args, kwargs))
        if len(numbers) > MOST_LEAVES or all(number_kind(leaf) == "i" for leaf in numbers):
            return None
        # Real and complex are not told apart, since a rewrite may cast on either side of the call.
        signature = " ".join(f"{'if'[number_kind(leaf) != 'i']}{list(shape_of(leaf))}" for leaf in numbers)
        staged = not direct and is_staged()
        return Call(facts, callee, _snapshot((args, kwargs)), signature, direct, staged, self.found)

    def after(self, call: Call, result: Any, worked: bool, seconds: float) -> None:
        if not worked or not is_numeric(result):
            return
        call.result, call.seconds = _snapshot(result), seconds - call.facts.staging_seconds
        self.calls[id(call.facts)] = call
        if call.direct and self.found == call.found_before:
            self.found += 1
            self.innermost.append(call)
            self.innermost_sites.add(id(call.facts))

    def choose(self, inputs_file: str) -> list[ProbeRequest]:
        """The probes of this script, whose inputs are saved for the other trials."""
        import numpy as np

        chosen: dict[ProbeRequest, Call] = {}
        for call in sorted(self.innermost, key=lambda call: -call.facts.seconds):
            request = ProbeRequest(call.facts.label, call.signature)
            if len(chosen) < MOST_PROBES and request not in chosen and self._repeats(call):
                chosen[request] = call
        inputs: dict[str, Any] = {
            f"{index} {position}": by_value(leaf)
            for index, call in enumerate(chosen.values())
            for position, leaf in enumerate(_numbers_in(call.arguments))
        }
        np.savez(inputs_file, **inputs)
        return list(chosen)

    def _repeats(self, call: Call) -> bool:
        """Whether the call still gives its first result; if not, it depends on hidden state."""
        import numpy as np

        if call.seconds > SLOWEST_PROBE_SECONDS:
            return False
        try:
            again = _numbers_in(call.callee(*_snapshot(call.arguments[0]), **_snapshot(call.arguments[1])))
            first = _numbers_in(call.result)
            return all(
                np.array_equal(by_value(a), by_value(b), equal_nan=True) for a, b in zip(first, again, strict=True)
            )
        except _rejections():
            return False

    def answer(self, requests: list[ProbeRequest], inputs_file: str, numbers: Numbers) -> list[ProbeResult]:
        import numpy as np

        results = []
        for index, request in enumerate(requests):
            with np.load(inputs_file) as saved:
                recorded = [saved[name] for name in saved.files if name.startswith(f"{index} ")]
            alike = [call for call in self.calls.values() if call.signature == request.signature]
            alike.sort(key=lambda call: (not call.direct, -call.facts.seconds))
            named = [call for call in alike if call.facts.label == request.label]
            for call in named[:1] or alike[:MOST_LOOKALIKES]:
                items = [numbers.of_tree("probe", result) for result in self._results(call, recorded)]
                if items:
                    results.append(ProbeResult(index, call.facts.label, call.facts.site, items[0], items[1:]))
        return results

    def _results(self, call: Call, recorded: list[Any]) -> list[Any]:
        import numpy as np

        random = np.random.default_rng(1)
        rounds = [recorded] + [
            [x if number_kind(x) == "i" else x + random.uniform(*span, x.shape).astype("float32") for x in recorded]
            for span in PERTURBATIONS
        ]
        own = _numbers_in(call.arguments)
        traced = [position for position, leaf in enumerate(own) if is_tracer(leaf)]
        inputs = [_like(leaf, value) for leaf, value in zip(own, recorded, strict=True)]

        def evaluate(values: dict[int, Any]) -> Any:
            given = iter(values.get(position, value) for position, value in enumerate(inputs))
            args, kwargs = map_leaves(lambda leaf: next(given) if number_kind(leaf) else leaf, call.arguments)
            return call.callee(*args, **kwargs)

        # A function that the script calls under jit is replayed under jit.
        floats = [position for position, leaf in enumerate(own) if number_kind(leaf) != "i"]
        run = sys.modules["jax"].jit(evaluate) if call.staged and not call.facts.jitted else evaluate
        results = []
        for values in rounds:
            try:
                results.append(run({at: _like(own[at], values[at]) for at in {*floats, *traced}}))
            except _rejections():
                break
        return results


def _like(own: Any, value: Any) -> Any:
    """A recorded value in the type and precision that this script passes."""
    if not is_array(own):
        return value.item()
    if number_kind(own) == number_kind(value) or number_kind(own) == "c":
        value = value.astype(getattr(own.dtype, "name", str(own.dtype).removeprefix("torch.")))
    if type(own).__module__.startswith("numpy"):
        return value[()]
    if hasattr(own, "assign"):
        return sys.modules["tensorflow"].Variable(value)
    return sys.modules["tensorcircuit"].get_backend(framework_of(own) or "jax").convert_to_tensor(value)
