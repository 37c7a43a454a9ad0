"""Whether some code only computes a result, and from which values; and whether a circuit is only measured."""

import ast
import re
from collections.abc import Sequence

from .cargo import folder_for
from .effects import draws
from .liveness import Liveness
from .patch import Declined
from .program import Program, is_call_of, last_name, walk
from .variables import Variable, wraps

_LIBRARIES = ("numpy", "scipy", "jax", "tensorcircuit", "math", "cmath", "functools", "itertools", "operator", "typing")
_BUILTINS = frozenset(
    "abs all any bin bool complex dict divmod enumerate filter float format frozenset int isinstance len list map "
    "max min pow range reversed round set slice sorted str sum tuple zip ValueError NotImplementedError".split()
)
# Parts of the names of library functions and methods that touch files, clocks, devices or settings.
_OUTSIDE_WORLD = re.compile(
    r"(^|[._])(load|save|read|write|print|debug|cloud|draw|plot|show|config|seed|stats|rvs|runtime|io\b|dump|memmap)"
    r"|file|txt|callback|(^|\.)set_|seterr"
)
_MEASUREMENTS = frozenset(
    "state wavefunction probability amplitude expectation expectation_ps sample_expectation_ps sample measure "
    "measure_jit perfect_sampling densitymatrix matrix".split()
)


def donates(program: Program) -> bool:
    return any((x.arg or "").startswith("donate_") for x in walk(program.tree, ast.keyword))


class Purity:
    def __init__(self, liveness: Liveness) -> None:
        self.liveness = liveness
        self.variables = liveness.variables
        self.program = liveness.program
        self.kernels = folder_for(self.program.candidate.script)
        classes = walk(self.program.tree, ast.ClassDef)
        self.methods = {x.name for owner in classes for x in owner.body if isinstance(x, ast.FunctionDef)}

    def _values(self, variable: Variable | None) -> list[ast.AST]:
        """What is assigned to a variable; for any other way of binding it, the binding."""
        bindings = self.variables.bindings.get(variable, []) if variable else []
        return [
            getattr(parent, "value", x) if isinstance(parent := self.program.parents[x], ast.Assign) else x
            for x in bindings
        ]

    def _is_seeded(self, value: ast.AST) -> bool:
        if not (isinstance(value, ast.Call) and is_call_of(value, "default_rng", "RandomState") and value.args):
            return False
        seeds = self._values(self.variables.of(value.args[0])) or value.args[:1]
        return all(isinstance(x, ast.Constant) and type(x.value) is int for x in seeds)

    def _is_pure_library(self, name: str) -> bool:
        package, _, rest = name.partition(".")
        is_random = "rand" in rest and package != "jax"
        is_kernel = package == self.kernels and not rest.startswith("reuse.")
        return is_kernel or (package in _LIBRARIES and not is_random and not _OUTSIDE_WORLD.search(rest))

    def _is_pure(self, node: ast.expr) -> bool:
        program, parent = self.program, self.program.parents[node]
        if name := program.qualified(node):
            return isinstance(parent, ast.Attribute) or self._is_pure_library(name) or self._is_seeded(parent)
        if isinstance(node, ast.Name):
            return node.id in _BUILTINS or bool(self._values(self.variables.of(node)))
        if isinstance(parent, ast.arguments) and isinstance(node, ast.List | ast.Dict | ast.Set | ast.Call):
            return False  # such a default can keep state
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not program.qualified(node.func):
            owner, method = self.variables.of(node.func.value), node.func.attr
            makers = self._values(owner) if owner and owner.scope is program.function_of(node) else []
            if method in self.methods or (makers and all(map(self._is_seeded, makers))):
                return True
            is_random = draws(program, node) or "rand" in method or any(x.arg == "noise_conf" for x in node.keywords)
            return not is_random and not _OUTSIDE_WORLD.search(method)
        return not isinstance(node, ast.Yield | ast.YieldFrom | ast.Await | ast.NamedExpr)

    def is_pure(self, code: Sequence[ast.AST]) -> bool:
        reached = self.variables.reach(code)
        return all(map(self._is_pure, walk(reached, ast.expr))) and not any(
            map(self.variables.changed_by_calling, reached[len(code) :])
        )

    def _is_backend(self, variable: Variable) -> bool:
        values = self._values(variable)
        return len(values) == 1 and (
            is_call_of(values[0], "set_backend", "get_backend") or last_name(values[0]) == "backend"
        )

    def _function(self, variable: Variable) -> ast.AST | None:
        """Its code, if a variable always holds the same function."""
        (value, *others) = self._values(variable) or [self.program.tree]
        if isinstance(value, ast.FunctionDef):
            is_fixed = all(isinstance(x, ast.Constant) for x in value.args.defaults)
        elif wraps(value) or self.program.qualified(value):
            is_fixed = False
        else:
            return None
        is_fixed |= self.program.function_of(value) is self.program.tree and not self.program.loops_around(value)
        return value if is_fixed and not others else None

    def inputs(self, code: Sequence[ast.AST], site: ast.AST) -> list[str]:
        """All the data that pure code reads, also through the functions that it calls, as `site` can name it."""
        program, variables, found = self.program, self.variables, []
        stored, pieces = self.liveness.stored_by(code), [list(code)]
        if donates(program):
            raise Declined("a jit may consume the array that would be kept")
        for piece in pieces:
            for x in walk(piece, ast.Attribute):
                if x.attr in self.methods and last_name(x.value) != "self" and not program.qualified(x):
                    raise Declined(f"line {x.lineno} calls a method of an object, whose state cannot be checked")
            uses = self.liveness.inflow(piece)
            uses += [x for x in walk(piece, ast.Name) if x.id == "self" and piece is not pieces[0]]
            for use in uses:
                variable, parent = variables.resolve(use.id, use), program.parents[use]
                is_field = use.id == "self" and isinstance(parent, ast.Attribute)
                if program.qualified(use) or not self._values(variable) or self._is_backend(variable):
                    continue
                if function := self._function(Variable(None, last_name(parent)) if is_field else variable):
                    pieces += [[function]] * ([function] not in pieces)
                    continue
                is_visible = variables.resolve(use.id, site) == variable or (
                    is_field and bool(self._values(variables.resolve("self", site)))
                )
                if getattr(program.parents[parent] if is_field else parent, "func", None) in (use, parent):
                    raise Declined(f"what {use.id} does at line {use.lineno} cannot be told from the source")
                if variable in stored or not is_visible or not self.liveness.is_bound_at(variable, site):
                    raise Declined(f"it reads {use.id}, whose value cannot be checked here")
                found.append(ast.unparse(parent) if is_field else use.id)
        return list(dict.fromkeys(found))

    def is_circuit(self, node: ast.AST, depth: int = 4) -> bool:
        """As far as the source shows."""
        if isinstance(node, ast.Name):
            return depth > 0 and any(self.is_circuit(x, depth - 1) for x in self._values(self.variables.of(node)))
        if not isinstance(node, ast.Call):
            return False
        returns = walk([x for x in self._values(self.variables.of(node.func)) if hasattr(x, "body")], ast.Return)
        is_returned = depth > 0 and any(x.value and self.is_circuit(x.value, depth - 1) for x in returns)
        return last_name(node.func).endswith("Circuit") or is_returned

    def is_only_measured(self, use: ast.AST, depth: int = 3) -> bool:
        """Whether the circuit that an expression gives gets no further gate, and stays in its trace."""
        program, parent = self.program, self.program.parents[use]
        if isinstance(parent, ast.Attribute):
            return parent.attr in _MEASUREMENTS and getattr(program.parents[parent], "func", None) is parent
        if isinstance(parent, ast.Assign) and len(parent.targets) == 1 and isinstance(parent.targets[0], ast.Name):
            return depth > 0 and self.stays_measured(
                self.variables.resolve(parent.targets[0].id, use), [parent], depth - 1
            )
        if not (isinstance(parent, ast.Call) and use in parent.args[:1]):
            return False
        if name := program.qualified(parent.func):
            return name.startswith("tensorcircuit.templates.measurements.") or name.endswith(".expectation_of")
        variable = self.variables.of(parent.func)
        function = self._function(variable) if variable and isinstance(parent.func, ast.Name) else None
        if not (isinstance(function, ast.FunctionDef) and function.args.args and depth):
            return False
        uses = self.liveness.uses[Variable(function, function.args.args[0].arg)]
        return all(program.function_of(x) is function and self.is_only_measured(x, depth - 1) for x in uses)

    def stays_measured(self, variable: Variable, run: Sequence[ast.stmt], depth: int = 3) -> bool:
        function = self.program.function_of(run[0])
        uses = self.liveness.later_uses(variable, run)
        return all(self.program.function_of(x) is function and self.is_only_measured(x, depth) for x in uses)
