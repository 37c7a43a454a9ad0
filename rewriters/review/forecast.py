"""What the source alone says about how a script will run. It is to a check what the profile is to a rule."""

import ast
import functools
import re
import sys
from collections.abc import Iterable, Iterator

from ..effects import draws
from ..gate_calls import gate_of
from ..program import Program, arguments_of, is_call_of, last_name, walk
from ..variables import Variables, variables_in
from .amounts import Amounts
from .origins import Origins
from .routes import Kind, Route, Routes

# A place that runs less often is a read-out, and no bottleneck.
FEWEST_RUNS = 10

# With only the module's name for the relative imports within TensorCircuit itself.
_STOCK = re.compile(r"(?:tensorcircuit(?:\.\w+)?|\w*circuit|densitymatrix)\.((?:DM|MPS|Qudit)?Circuit)2?")
# Imports that leave TensorCircuit's back end as it is.
_LIBRARIES = frozenset("tensorcircuit numpy scipy matplotlib networkx pandas tqdm jax optax cotengra".split())


def receiver(call: ast.Call) -> ast.expr:
    """`c` of `c.h(0)` and of `block(c)`."""
    is_template = ".blocks." in ast.unparse(call.func) or isinstance(call.func, ast.Name)
    return call.args[0] if is_template and call.args else getattr(call.func, "value", call.func)


def _only_prints(branch: ast.AST) -> bool:
    bodies = branch.body + branch.orelse if isinstance(branch, ast.If) else [branch]
    return all(is_call_of(getattr(x, "value", None), "print") for x in bodies)


class Forecast:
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
    def variables(self) -> Variables:
        return variables_in(self.program)

    @functools.cached_property
    def origins(self) -> Origins:
        return Origins(self.variables)

    @functools.cached_property
    def amounts(self) -> Amounts:
        return Amounts(self.origins)

    @functools.cached_property
    def routes(self) -> Routes:
        return Routes(self.amounts, backend_compiles=self.backend not in ("numpy", "pytorch"))

    @functools.cached_property
    def backend(self) -> str:
        """Empty if it is chosen elsewhere, or while the script runs."""
        settings = [x for call in self.calls("set_backend") for x in arguments_of(call).values()]
        names = {str(getattr(x, "value", "")) for value in settings for x in self.origins.of(value)}
        if settings:
            known = [name for name in ("jax", "tensorflow", "pytorch", "numpy") if name in names]
            return known[0] if known and names.issubset(known) else ""
        packages = {name.partition(".")[0] for name in self.program.imports.values()}
        is_alone = "tensorcircuit" in packages and packages <= _LIBRARIES | sys.stdlib_module_names
        is_switched = bool(self.calls("runtime_backend", "set_function_backend"))
        is_script = any(not self._is_in_function(call) for call in self.program.own(ast.Call) if self._works(call))
        return "numpy" if is_alone and is_script and not is_switched else ""

    def _is_in_function(self, node: ast.AST) -> bool:
        return self.program.function_of(node) is not self.program.tree

    def _works(self, call: ast.Call) -> bool:
        return last_name(call.func) in self.program.functions or bool(self.kind_of(call))

    @property
    def may_be_on_jax(self) -> bool:
        frameworks = {name.partition(".")[0] for name in self.program.imports.values()} & {"tensorflow", "torch"}
        return self.backend == "jax" or not (self.backend or frameworks)

    def is_of_backend(self, method: ast.AST) -> bool:
        """As `K.jit` and `tc.backend.jit` are."""
        return isinstance(method, ast.Attribute) and any(
            is_call_of(x, "set_backend", "get_backend") or self._imported(x).endswith(".backend")
            for x in self.origins.of(method.value)
            if not self._imported(x).startswith(("keras.", "tensorflow."))
        )

    def _imported(self, origin: ast.AST) -> str:
        if isinstance(origin, ast.alias):
            return self.program.imports.get(origin.asname or origin.name, "")
        return self.program.qualified(origin)

    def kind_of(self, node: ast.AST) -> str:
        """The class, if a node makes one of TensorCircuit's own circuits."""
        if not isinstance(node, ast.Call):
            return ""
        starred = self.program.imports.get("*", "").replace("*", last_name(node.func))
        name = self.program.qualified(node.func) or starred * isinstance(node.func, ast.Name)
        return match[1] if (match := _STOCK.fullmatch(name)) else ""

    @functools.cached_property
    def circuits(self) -> list[ast.Call]:
        return [call for call in self.program.own(ast.Call) if self.kind_of(call)]

    def makers(self, node: ast.AST, *kinds: str) -> list[ast.Call]:
        """Where a circuit was made; empty unless it is sure to be of one of these classes."""
        found = [x for x in self.origins.of(node) if not isinstance(x, ast.Constant)]
        return [x for x in found if isinstance(x, ast.Call)] if all(self.kind_of(x) in kinds for x in found) else []

    def may_be_plain(self, node: ast.AST) -> bool:
        """Whether it is a `Circuit`, or one that a caller in another file hands in."""
        is_given = all(isinstance(x, ast.arg) and x.arg != "self" for x in self.origins.of(node))
        is_exported = is_given and all(route.nodes("outside") for route in self.routes.to(node))
        return is_exported or bool(self.makers(node, "Circuit"))

    def width(self, circuits: Iterable[ast.Call]) -> float | None:
        """Of the widest whose qubits are known."""
        widths = (self.amounts.number(next(iter(arguments_of(call).values()), None)) for call in circuits)
        return max(filter(None, widths), default=None)

    def applies_gates(self, call: ast.Call) -> bool:
        is_template = ".templates.blocks." in self.program.qualified(call.func) and bool(call.args)
        return is_template or bool(gate_of(self.program, call))

    @functools.cached_property
    def gates(self) -> list[ast.Call]:
        return list(filter(self.applies_gates, self.program.own(ast.Call)))

    def wrappers_of(self, call: ast.Call) -> set[Kind]:
        return {self.routes.wrapping(x).kind for target in self.origins.targets(call.func) for x in target.wrappers}

    def eager(self, node: ast.AST, least_runs: float) -> list[Route]:
        """The routes on which Python itself runs a place so often."""
        return [route for route in self.routes.to(node) if route.is_eager and route.runs >= least_runs]

    def staged(self, node: ast.AST) -> list[Route]:
        return [route for route in self.routes.to(node) if route.is_staged]

    def _structure(self, code: list[ast.AST]) -> Iterator[ast.AST]:
        """What a trace must know as plain numbers."""
        for node in walk(self.origins.reach(code), ast.AST):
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
        """Whether the trips of a loop give some code other qubits, gates or branches, so that no trace serves two."""
        return any(self.differs(x, loop) for x in self._structure(list(code)))

    def differs(self, node: ast.AST, loop: ast.AST) -> bool:
        """Whether a value follows the variable of a loop, or is drawn anew in each trip."""
        drawn = [x for x in self.origins.ingredients(node) if isinstance(x, ast.Call) and draws(self.program, x)]
        return self.origins.varies(node, loop) or bool(drawn and set(drawn) & set(self.origins.calls_from([loop])))
