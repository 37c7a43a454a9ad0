"""Finds the routes by which a running script gets to a place: through which loops, calls and transforms."""

import ast
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..analysis.library_model import BATCHING, COMPILED_LOOPS, COMPILERS, FRAMEWORK_INTERFACES, TRANSFORMS, wraps
from ..analysis.origins import Target
from ..analysis.program import COMPREHENSIONS, LOOPS, Function, arguments_of, is_call_of, last_name, walk
from .static_sizes import StaticSizes

# A loop whose length the source does not tell is taken to be long, and so is the run of a SciPy solver.
ASSUMED_ITERATIONS = 100
SOLVER_CALLS = 1000
# Of one function; more would say nothing new, and their number can grow exponentially.
MOST_ROUTES = 16


# `unknown` is a wrapper that may compile, cache or switch the back end. `outside` is a caller in another file.
StepKind = Literal["loop", "solver", "sometimes", "call", "jit", "scan", "batch", "transform", "unknown", "outside"]


@dataclass(frozen=True)
class RouteStep:
    kind: StepKind
    node: ast.AST
    times: float = 1


@dataclass(frozen=True)
class Route:
    steps: tuple[RouteStep, ...]  # from the place outwards

    def nodes(self, *kinds: StepKind) -> list[ast.AST]:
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
        """The part of the route that lies outside all compiled code."""
        inner = [at + 1 for at, step in enumerate(self.steps) if step.kind in ("jit", "scan")]
        return Route(self.steps[max(inner, default=0) :])

    @property
    def in_trace(self) -> "Route":
        """The part of the route that lies within the innermost compiled function."""
        return Route(tuple(itertools.takewhile(lambda step: step.kind not in ("jit", "scan"), self.steps)))


class Routes:
    def __init__(self, sizes: StaticSizes, backend_compiles: bool) -> None:
        self.sizes, self.dataflow, self.program = sizes, sizes.dataflow, sizes.program
        self.backend_compiles = backend_compiles
        self._entries: dict[ast.AST, list[tuple[ast.Call, tuple[RouteStep, ...]]]] = defaultdict(list)
        self._to_function: dict[ast.AST, list[Route]] = {}
        calls = walk(self.program.tree, ast.Call)
        called = {call: self.dataflow.targets(call.func) for call in calls}
        used = {wrapper for targets in called.values() for x in targets for wrapper in x.wrappers}
        for call in calls:
            for target in called[call]:
                self._enter(target, call, RouteStep("call", call))
        for call in (x for x in calls if not called[x] and x not in used and not wraps(x)):
            for target in (x for value in arguments_of(call).values() for x in self.dataflow.targets(value)):
                self._enter(target, call, self._handing(call))
                used.update(target.wrappers)
        for call in (x for x in calls if x not in used and wraps(x) and not wraps(self.program.parents[x])):
            for target in self.dataflow.targets(call):
                self._enter(target, call, RouteStep("outside", call))

    def _enter(self, target: Target, call: ast.Call, last: RouteStep) -> None:
        self._entries[target.function].append((call, (*map(self.wrapping, target.wrappers), last)))

    def _handing(self, call: ast.Call) -> RouteStep:
        if self.program.qualified(call.func).startswith("scipy."):
            return RouteStep("solver", call, SOLVER_CALLS)
        return RouteStep("scan" if is_call_of(call, *COMPILED_LOOPS) and self.backend_compiles else "unknown", call)

    def wrapping(self, wrapper: ast.expr) -> RouteStep:
        """Return what a decorator or a call such as `partial(jit, ...)(f)` does to a function."""
        maker = wrapper
        while isinstance(maker, ast.Call):
            sets_options = is_call_of(maker, "partial") and maker.args and not self.dataflow.targets(maker.args[0])
            maker = maker.args[0] if sets_options else maker.func
        qualified = self.program.qualified(maker)
        name = qualified.rpartition(".")[2] or last_name(maker)
        option = next((ast.unparse(x.value) for x in getattr(wrapper, "keywords", []) if x.arg == "jit"), "")
        if qualified.startswith(("numba.", "torch.")) or (name in FRAMEWORK_INTERFACES and option != "True"):
            return RouteStep("unknown", wrapper)
        if name in COMPILERS + FRAMEWORK_INTERFACES or qualified == "tensorflow.function":
            compiles = self.backend_compiles or qualified.startswith(("jax.", "tensorflow."))
            return RouteStep("jit" if compiles and option != "False" else "transform", wrapper)
        if name in BATCHING:
            return RouteStep("batch", wrapper)
        return RouteStep("transform" if name in (*TRANSFORMS, "staticmethod", "classmethod") else "unknown", wrapper)

    def _within_function(self, node: ast.AST) -> Iterator[RouteStep]:
        function, inner = self.program.function_of(node), node
        for outer in itertools.takewhile(lambda x: x is not function, self.program.ancestors(node)):
            head = outer.generators[0] if isinstance(outer, COMPREHENSIONS) else outer
            is_in_head = hasattr(head, "iter") and self.program.contains(head.iter, node)
            if isinstance(outer, LOOPS) and not is_in_head:
                iterations = self.sizes.iterations(outer)
                yield RouteStep("loop", outer, ASSUMED_ITERATIONS if iterations is None else iterations)
            elif isinstance(outer, ast.If) and inner in outer.body:
                periods = (self.sizes.number(x.right) for x in walk(outer.test, ast.BinOp) if type(x.op) is ast.Mod)
                yield from (RouteStep("sometimes", outer, 1 / period) for period in periods if period)
            elif isinstance(outer, ast.With) and any(
                is_call_of(x.context_expr, "runtime_backend") for x in outer.items
            ):
                yield RouteStep("unknown", outer)
            inner = outer

    def _into(self, function: Function) -> list[Route]:
        if function not in self._to_function:
            self._to_function[function] = []  # for a recursive one
            found = (Route(steps + x.steps) for call, steps in self._entries[function] for x in self.to(call))
            decorators = map(self.wrapping, getattr(function, "decorator_list", [])[::-1])
            uncalled = [Route((*decorators, RouteStep("outside", function)))]
            self._to_function[function] = list(itertools.islice(found, MOST_ROUTES)) or uncalled
        return self._to_function[function]

    def to(self, node: ast.AST) -> list[Route]:
        """Return the routes from the top of the script to a node."""
        function, steps = self.program.function_of(node), tuple(self._within_function(node))
        outer = [Route(())] if isinstance(function, ast.Module) else self._into(function)
        return [Route(steps + route.steps) for route in outer]
