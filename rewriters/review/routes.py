"""The ways by which a running script gets to a place: through which loops, calls and transforms."""

import ast
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..program import COMPREHENSIONS, LOOPS, Function, arguments_of, is_call_of, last_name, walk
from ..variables import TRANSFORMS, wraps
from .amounts import Amounts
from .origins import COMPILED_LOOPS, Target

# A loop whose length the source does not tell is taken to be long, and so is the run of a SciPy solver.
ASSUMED_TRIPS = 100
SOLVER_CALLS = 1000
# Of one function; more would say nothing new, and their number can grow exponentially.
MOST_ROUTES = 16

_JITS = ("jit", "pmap", "filter_jit", "scipy_interface", "scipy_optimize_interface")
_BATCHES = ("vmap", "vvag", "vectorized_value_and_grad")
_INTERFACES = ("torch_interface", "tensorflow_interface", "on_jax")

# `unknown` is a wrapper that may compile, cache or switch the back end. `outside` is a caller in another file.
Kind = Literal["loop", "solver", "sometimes", "call", "jit", "scan", "batch", "transform", "unknown", "outside"]


@dataclass(frozen=True)
class Step:
    kind: Kind
    node: ast.AST
    times: float = 1


@dataclass(frozen=True)
class Route:
    steps: tuple[Step, ...]  # from the place outwards

    def nodes(self, *kinds: Kind) -> list[ast.AST]:
        return [step.node for step in self.steps if step.kind in kinds]

    @property
    def is_staged(self) -> bool:
        return bool(self.nodes("jit", "scan"))

    @property
    def is_eager(self) -> bool:
        return not self.nodes("jit", "scan", "unknown")

    @property
    def runs(self) -> float:
        return math.prod(step.times for step in self.steps)

    @property
    def in_python(self) -> "Route":
        """The part outside all that is compiled."""
        inner = [at + 1 for at, step in enumerate(self.steps) if step.kind in ("jit", "scan")]
        return Route(self.steps[max(inner, default=0) :])

    @property
    def in_trace(self) -> "Route":
        """The part within the innermost compiled function."""
        return Route(tuple(itertools.takewhile(lambda step: step.kind not in ("jit", "scan"), self.steps)))


class Routes:
    def __init__(self, amounts: Amounts, backend_compiles: bool) -> None:
        self.amounts, self.origins, self.program = amounts, amounts.origins, amounts.program
        self.backend_compiles = backend_compiles
        self._entries: dict[ast.AST, list[tuple[ast.Call, tuple[Step, ...]]]] = defaultdict(list)
        self._to_function: dict[ast.AST, list[Route]] = {}
        calls = walk(self.program.tree, ast.Call)
        called = {call: self.origins.targets(call.func) for call in calls}
        used = {wrapper for targets in called.values() for x in targets for wrapper in x.wrappers}
        for call in calls:
            for target in called[call]:
                self._enter(target, call, Step("call", call))
        for call in (x for x in calls if not called[x] and x not in used and not wraps(x)):
            for target in (x for value in arguments_of(call).values() for x in self.origins.targets(value)):
                self._enter(target, call, self._handing(call))
                used.update(target.wrappers)
        for call in (x for x in calls if x not in used and wraps(x) and not wraps(self.program.parents[x])):
            for target in self.origins.targets(call):
                self._enter(target, call, Step("outside", call))

    def _enter(self, target: Target, call: ast.Call, last: Step) -> None:
        self._entries[target.function].append((call, (*map(self.wrapping, target.wrappers), last)))

    def _handing(self, call: ast.Call) -> Step:
        if self.program.qualified(call.func).startswith("scipy."):
            return Step("solver", call, SOLVER_CALLS)
        return Step("scan" if is_call_of(call, *COMPILED_LOOPS) and self.backend_compiles else "unknown", call)

    def wrapping(self, wrapper: ast.expr) -> Step:
        """What a decorator or a call such as `partial(jit, ...)(f)` does to a function."""
        maker = wrapper
        while isinstance(maker, ast.Call):
            sets_options = is_call_of(maker, "partial") and maker.args and not self.origins.targets(maker.args[0])
            maker = maker.args[0] if sets_options else maker.func
        qualified = self.program.qualified(maker)
        name = qualified.rpartition(".")[2] or last_name(maker)
        option = next((ast.unparse(x.value) for x in getattr(wrapper, "keywords", []) if x.arg == "jit"), "")
        if qualified.startswith(("numba.", "torch.")) or (name in _INTERFACES and option != "True"):
            return Step("unknown", wrapper)
        if name in _JITS + _INTERFACES or qualified == "tensorflow.function":
            compiles = self.backend_compiles or qualified.startswith(("jax.", "tensorflow."))
            return Step("jit" if compiles and option != "False" else "transform", wrapper)
        if name in _BATCHES:
            return Step("batch", wrapper)
        return Step("transform" if name in (*TRANSFORMS, "staticmethod", "classmethod") else "unknown", wrapper)

    def _within_function(self, node: ast.AST) -> Iterator[Step]:
        function, inner = self.program.function_of(node), node
        for outer in itertools.takewhile(lambda x: x is not function, self.program.ancestors(node)):
            head = outer.generators[0] if isinstance(outer, COMPREHENSIONS) else outer
            is_in_head = hasattr(head, "iter") and self.program.contains(head.iter, node)
            if isinstance(outer, LOOPS) and not is_in_head:
                trips = self.amounts.trips(outer)
                yield Step("loop", outer, ASSUMED_TRIPS if trips is None else trips)
            elif isinstance(outer, ast.If) and inner in outer.body:
                periods = (self.amounts.number(x.right) for x in walk(outer.test, ast.BinOp) if type(x.op) is ast.Mod)
                yield from (Step("sometimes", outer, 1 / period) for period in periods if period)
            elif isinstance(outer, ast.With) and any(
                is_call_of(x.context_expr, "runtime_backend") for x in outer.items
            ):
                yield Step("unknown", outer)
            inner = outer

    def _into(self, function: Function) -> list[Route]:
        if function not in self._to_function:
            self._to_function[function] = []  # for a recursive one
            found = (Route(steps + x.steps) for call, steps in self._entries[function] for x in self.to(call))
            decorators = map(self.wrapping, getattr(function, "decorator_list", [])[::-1])
            uncalled = [Route((*decorators, Step("outside", function)))]
            self._to_function[function] = list(itertools.islice(found, MOST_ROUTES)) or uncalled
        return self._to_function[function]

    def to(self, node: ast.AST) -> list[Route]:
        function, steps = self.program.function_of(node), tuple(self._within_function(node))
        outer = [Route(())] if isinstance(function, ast.Module) else self._into(function)
        return [Route(steps + route.steps) for route in outer]
