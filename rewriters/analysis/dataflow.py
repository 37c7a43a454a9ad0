"""The one dataflow analysis of a program, which all rules and checks share.

It is built in layers. `Scopes` resolves names. `Origins` says what the source shows to happen, which is right for
estimates and findings. `Sources`, `Aliases` and `Dataflow` add what may happen in any run, which keeps a rewrite safe.
"""

import ast
import functools
from collections.abc import Callable, Iterable, Sequence

from .aliases import Aliases
from .library_model import makes_circuit, wraps
from .liveness import Liveness
from .program import Program, walk
from .scopes import Variable
from .sources import Source, Sources


class Dataflow(Sources):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.liveness = Liveness(self)
        self._callees: dict[ast.AST, list[ast.AST]] = {}
        self._held_by = functools.cache(self.definitions)
        self._read_in = functools.cache(lambda tree: self.read_by([tree]))

    @functools.cached_property
    def aliases(self) -> Aliases:
        return Aliases(self)

    def final_uses(self, value: ast.expr, passed: tuple[ast.expr, ...] = ()) -> list[ast.expr]:
        """Return the expressions that use a value, after temporaries and plain functions have handed it on."""
        holders = [] if value in passed else self._next_holders(value)
        return [use for x in holders for use in self.final_uses(x, (*passed, value))] or [value]

    def _next_holders(self, value: ast.expr) -> Sequence[ast.expr]:
        program, statement = self.program, self.program.statement_of(value)
        if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
            targets = [x for x, source in self._transfers(statement) if source == Source(value, 0)]
            return self._only_uses(targets[0].id, targets[0]) if targets and isinstance(targets[0], ast.Name) else []
        function = program.function_of(value)
        if not isinstance(function, ast.FunctionDef) or function.decorator_list:
            return []
        is_result = [x.value for x in walk(function, ast.Return)] == [value]
        names = self._only_uses(function.name, function) if is_result else []
        calls = [x for name in names if isinstance(x := program.parents[name], ast.Call) and x.func is name]
        return calls if len(calls) == len(names) and not any(program.contains(function, x) for x in calls) else []

    def _only_uses(self, name: str, binding: ast.AST) -> list[ast.Name]:
        """Return the uses of a name, if this is its only binding."""
        variable = self.resolve(name, binding)
        is_only = self.bindings[variable] == [binding] and not isinstance(variable.scope, ast.ClassDef)
        return self.uses[variable] if is_only else []

    def may_derive_from(self, node: ast.AST, is_origin: Callable[[ast.expr], bool]) -> bool:
        """Return whether any expression that may go into a value passes a test."""
        waiting, seen = [node], set[Variable]()
        for code in waiting:
            if any(map(is_origin, walk(code, ast.expr))):
                return True
            new = self.read_by([code]).keys() - seen
            seen |= new
            waiting += [giver for variable in new for giver in self.givers(variable)]
        return False

    def builds_circuit(self, trees: Iterable[ast.AST]) -> bool:
        return any(map(makes_circuit, walk(self.reach(trees), ast.Call)))

    def definitions(self, variable: Variable) -> list[ast.AST]:
        """Return the functions that a variable may hold, and the expressions that may wrap one."""
        found: list[ast.AST] = []
        for binding in self.bindings.get(variable, []):
            parent = self.program.parents[binding]
            if isinstance(binding, ast.FunctionDef):
                found.append(binding)
            elif isinstance(binding, ast.ClassDef):
                found += [x for x in binding.body if isinstance(x, ast.FunctionDef) and x.name.startswith("__")]
            elif isinstance(parent, ast.Assign | ast.AnnAssign) and parent.value:
                found += self._callables_in(parent.value)
            elif isinstance(parent, ast.Tuple):
                values = getattr(getattr(self.program.parents[parent], "value", None), "elts", [])
                paired = [value for target, value in zip(parent.elts, values, strict=False) if target is binding]
                found += [x for value in paired for x in self._callables_in(value)]
        return found

    def _callables_in(self, value: ast.expr) -> list[ast.AST]:
        """Return all of `jit(grad(f))`; of `f(x)`, only the functions that `f` makes or is given."""
        if isinstance(value, ast.Name | ast.Attribute) or wraps(value):
            return [value]
        if not isinstance(value, ast.Call):
            return [x for child in getattr(value, "elts", []) for x in self._callables_in(child)]
        makers = self._functions_named(value.func)
        made = [x for maker in makers for x in ast.walk(maker) if isinstance(x, ast.Lambda | ast.FunctionDef)]
        given = [x for x in value.args if wraps(x) or self._functions_named(x)]
        return [*(x for x in made if x not in makers), *given]

    def _functions_named(self, node: ast.expr) -> list[ast.AST]:
        variable = self.variable_of(node)
        return [x for x in self.bindings.get(variable, []) if isinstance(x, ast.FunctionDef)] if variable else []

    def _called_from(self, tree: ast.AST) -> list[ast.AST]:
        if tree not in self._callees:
            named = [x for variable in self._read_in(tree) for x in self._held_by(variable)]
            used = [*self._read_in(tree).values(), *(call.func for call in walk(tree, ast.Call))]
            held = [x for node in used for x in self.aliases.code_in(node) if not self.program.contains(tree, x)]
            self._callees[tree] = list(dict.fromkeys(named + held))
        return self._callees[tree]

    def reach(self, trees: Iterable[ast.AST]) -> list[ast.AST]:
        """Return some code, followed by all the user's code that running it may run."""
        found = dict.fromkeys(trees)
        waiting = list(found)
        while waiting:
            new = [tree for tree in self._called_from(waiting.pop()) if tree not in found]
            found |= dict.fromkeys(new)
            waiting += new
        return list(found)

    def captured_by(self, trees: Iterable[ast.AST]) -> set[Variable]:
        """Return the outer variables that some code may read, which a jit of it would freeze."""
        return {variable for tree in self.reach(trees) for variable in self._read_in(tree)}

    def changed_by(self, trees: Iterable[ast.AST]) -> set[Variable]:
        """Return the variables that running some code binds or changes by name."""
        given = list(trees)
        return self.written_by(given).union(*map(self.changed_by_calling, self.reach(given)[len(given) :]))


@functools.lru_cache(maxsize=1)
def dataflow_of(program: Program) -> Dataflow:
    """Return the analysis of a program, which all rules and checks share."""
    return Dataflow(program)
