"""Estimates from the source alone how a script will run. A check uses this as a rule uses the profile."""

import ast
import builtins
import functools
import sys
from collections.abc import Iterable, Iterator

from ..analysis.dataflow import Dataflow, dataflow_of
from ..analysis.effects import draws
from ..analysis.gate_calls import gate_of
from ..analysis.library_model import MIXTURES, POST_SELECTIONS, WEIGHED_CHANNELS, circuit_class
from ..analysis.program import Program, arguments_of, is_call_of, last_name, walk
from .call_paths import Route, Routes, StepKind
from .static_sizes import StaticSizes

# A place that runs less often is a read-out, and no bottleneck.
FEWEST_RUNS = 10

# Imports that leave TensorCircuit's back end as it is.
_LIBRARIES = frozenset("tensorcircuit numpy scipy matplotlib networkx pandas tqdm jax optax cotengra".split())


def receiver(call: ast.Call) -> ast.expr:
    """Return `c` for `c.h(0)` and for `block(c)`."""
    is_template = ".blocks." in ast.unparse(call.func) or isinstance(call.func, ast.Name | ast.Subscript)
    return call.args[0] if is_template and call.args else getattr(call.func, "value", call.func)


def _only_prints(branch: ast.AST) -> bool:
    bodies = branch.body + branch.orelse if isinstance(branch, ast.If) else [branch]
    return all(is_call_of(getattr(x, "value", None), "print") for x in bodies)


class StaticProfile:
    """Each analysis is made when a check first asks for it, since most files of a project need none."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._calls: dict[str, list[ast.Call]] = {}
        for call in program.own(ast.Call):
            self._calls.setdefault(last_name(call.func), []).append(call)

    def calls(self, *names: str) -> list[ast.Call]:
        return [call for name in names for call in self._calls.get(name, [])]

    def methods(self, *names: str) -> list[ast.Call]:
        found = (x for x in self.calls(*names) if isinstance(x.func, ast.Attribute))
        return [call for call in found if not self.program.qualified(call.func)]

    @property
    def dataflow(self) -> Dataflow:
        return dataflow_of(self.program)

    @functools.cached_property
    def sizes(self) -> StaticSizes:
        return StaticSizes(self.dataflow)

    @functools.cached_property
    def routes(self) -> Routes:
        return Routes(self.sizes, backend_compiles=self.backend not in ("numpy", "pytorch"))

    @functools.cached_property
    def backend(self) -> str:
        """The script's back end, or "" if it is chosen elsewhere or while the script runs."""
        settings = [x for call in self.calls("set_backend") for x in arguments_of(call).values()]
        names = {str(getattr(x, "value", "")) for value in settings for x in self.dataflow.origins(value)}
        if settings:
            known = [name for name in ("jax", "tensorflow", "pytorch", "numpy") if name in names]
            return known[0] if known and names.issubset(known) else ""
        packages = {name.partition(".")[0] for name in self.program.imports.values()}
        is_alone = "tensorcircuit" in packages and packages <= _LIBRARIES | sys.stdlib_module_names
        is_switched = bool(self.calls("runtime_backend", "set_function_backend"))
        return "numpy" if is_alone and self.is_script and not is_switched else ""

    @functools.cached_property
    def is_script(self) -> bool:
        """Whether the file does work when it is run, and does not only define things."""
        return any(not self._is_in_function(call) for call in self.program.own(ast.Call) if self._works(call))

    def _is_in_function(self, node: ast.AST) -> bool:
        return self.program.function_of(node) is not self.program.tree

    def _works(self, call: ast.Call) -> bool:
        return last_name(call.func) in self.program.functions or bool(self.kind_of(call))

    @property
    def may_be_on_jax(self) -> bool:
        frameworks = {name.partition(".")[0] for name in self.program.imports.values()} & {"tensorflow", "torch"}
        return self.backend == "jax" or not (self.backend or frameworks)

    def kind_of(self, node: ast.AST) -> str:
        return circuit_class(self.program, node)

    @functools.cached_property
    def circuits(self) -> list[ast.Call]:
        return [call for call in self.program.own(ast.Call) if self.kind_of(call)]

    def makers(self, node: ast.AST, *kinds: str) -> list[ast.Call]:
        """Return the calls that made a circuit, or [] unless it is sure to be of one of these classes."""
        found = [x for x in self.dataflow.origins(node) if not isinstance(x, ast.Constant)]
        return [x for x in found if isinstance(x, ast.Call)] if all(self.kind_of(x) in kinds for x in found) else []

    def circuits_behind(self, gate: ast.Call) -> list[ast.Call]:
        """Return the circuits that a gate may act on: all, the widest first, if it cannot be followed."""
        owner = gate.func.args[0] if isinstance(gate.func, ast.Call) and gate.func.args else receiver(gate)
        known = [x for x in self.circuits if x in self.dataflow.origins(owner)]
        return known or sorted(self.circuits, key=lambda x: -(self.width([x]) or 0))

    def may_be_plain(self, node: ast.AST) -> bool:
        """Return whether a node is a `Circuit`, or a circuit that a caller in another file hands in."""
        is_given = all(isinstance(x, ast.arg) and x.arg != "self" for x in self.dataflow.origins(node))
        is_exported = is_given and all(route.nodes("outside") for route in self.routes.to(node))
        return is_exported or bool(self.makers(node, "Circuit"))

    def width(self, circuits: Iterable[ast.Call]) -> float | None:
        """Return the qubits of the widest circuit whose size is known."""
        widths = (self.sizes.number(next(iter(arguments_of(call).values()), None)) for call in circuits)
        return max(filter(None, widths), default=None)

    def applies_gates(self, call: ast.Call) -> bool:
        is_template = ".templates.blocks." in self.program.qualified(call.func) and bool(call.args)
        return is_template or bool(gate_of(self.program, call))

    @functools.cached_property
    def gates(self) -> list[ast.Call]:
        return list(filter(self.applies_gates, self.program.own(ast.Call)))

    @functools.cached_property
    def operations(self) -> list[ast.Call]:
        """The gates and channels, also those that are picked by name, and calls that hand a circuit to unknown code."""
        names = {*MIXTURES, *WEIGHED_CHANNELS, *POST_SELECTIONS}

        def acts(call: ast.Call) -> bool:
            name, is_alone = last_name(call.func), isinstance(self.program.parents[call], ast.Expr)
            if name in names or (is_call_of(call.func, "getattr") and is_alone):
                return not self.program.qualified(call.func)
            is_unknown = is_alone and name not in vars(builtins) and not self.dataflow.targets(call.func)
            is_applied = name.startswith("apply") or not isinstance(call.func, ast.Attribute)
            return is_unknown and is_applied and self.dataflow.is_circuit(receiver(call))

        return [call for call in self.program.own(ast.Call) if self.applies_gates(call) or acts(call)]

    def wrappers_of(self, call: ast.Call) -> set[StepKind]:
        return {self.routes.wrapping(x).kind for target in self.dataflow.targets(call.func) for x in target.wrappers}

    def eager(self, node: ast.AST, least_runs: float) -> list[Route]:
        """Return the routes on which Python itself runs a place at least so often."""
        return [route for route in self.routes.to(node) if route.is_eager and route.runs >= least_runs]

    def staged(self, node: ast.AST) -> list[Route]:
        return [route for route in self.routes.to(node) if route.is_staged]

    def _structure(self, code: list[ast.AST]) -> Iterator[ast.AST]:
        """Yield the expressions of some code that a trace must know as plain numbers."""
        for node in walk(self.dataflow.call_tree(code), ast.AST):
            if isinstance(node, ast.If | ast.IfExp | ast.While):
                yield from [] if _only_prints(node) else [node.test]
            elif isinstance(node, ast.Call):
                if is_call_of(node, "range", "getattr", "expectation") or gate_of(self.program, node):
                    yield from node.args
                elif self.kind_of(node):
                    yield from list(arguments_of(node).values())[:1]
                elif is_call_of(node, "expectation_ps"):
                    yield from (x.value for x in node.keywords if x.arg in ("x", "y", "z", "ps", None))

    def reshapes(self, loop: ast.AST, code: Iterable[ast.AST]) -> bool:
        """Return whether a loop's iterations give some code other qubits, gates or branches."""
        return any(self.differs(x, loop) for x in self._structure(list(code)))

    def differs(self, node: ast.AST, loop: ast.AST) -> bool:
        """Return whether a value depends on the variable of a loop, or is drawn anew in each iteration."""
        drawn = [x for x in self.dataflow.ingredients(node) if isinstance(x, ast.Call) and draws(self.dataflow, x)]
        return self.dataflow.varies(node, loop) or bool(drawn and set(drawn) & set(self.dataflow.calls_from([loop])))
