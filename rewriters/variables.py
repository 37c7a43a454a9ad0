"""Which variable a name means, where it is bound, and what code can reach through it."""

import ast
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .program import COMPREHENSIONS, Program, is_call_of, walk

TRANSFORMS = (
    "jit grad value_and_grad vmap pmap vvag vectorized_value_and_grad partial checkpoint remat "
    "jacfwd jacrev jacobian hessian scipy_interface scipy_optimize_interface "
    "on_jax torch_interface tensorflow_interface"
).split()
_MUTATORS = frozenset(
    "append extend insert pop remove clear sort reverse add discard setdefault popitem fill put resize".split()
)


def wraps(value: ast.AST) -> bool:
    """Whether an expression makes a function, and runs none."""
    return isinstance(value, ast.Lambda) or is_call_of(value, *TRANSFORMS)


@dataclass(frozen=True)
class Variable:
    """A name in a scope. With no scope, that attribute of any object: `self.x` may be `model.x`."""

    scope: ast.AST | None
    name: str
    module: str = ""  # of a global that is not the script's


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.arg):
        return node.arg
    return node.name if isinstance(node, ast.FunctionDef | ast.ClassDef) else None


class Variables:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.bindings: dict[Variable, list[ast.AST]] = defaultdict(list)
        self.shared: dict[ast.AST, set[str]] = defaultdict(set)  # declared global or nonlocal
        self._callees: dict[ast.AST, list[ast.AST]] = {}
        self._held_by = functools.cache(self.definitions)
        self._read_in = functools.cache(lambda tree: self.read_by([tree]))
        for node in program.parents:
            if isinstance(node, ast.Global | ast.Nonlocal):
                self.shared[program.function_of(node)].update(node.names)
        bound = [(node, name) for node in program.parents if (name := _bound_name(node))]
        bound = [(node, name) for node, name in bound if node not in program.links.internal]
        self.locals = {
            Variable(scope, name) for node, name in bound if name not in self.shared[scope := self._scope(node)]
        }
        for node, name in bound:
            self.bindings[self.resolve(name, node)].append(node)
            if isinstance(self._scope(node), ast.ClassDef):
                self.bindings[Variable(None, name)].append(node)
        for attribute in walk(program.tree, ast.Attribute):
            if not isinstance(attribute.ctx, ast.Load):
                self.bindings[Variable(None, attribute.attr)].append(attribute)

    def _scopes(self, node: ast.AST) -> Iterator[ast.AST]:
        inner, is_parameter = node, isinstance(node, ast.arg)
        for outer in self.program.ancestors(node):
            if isinstance(outer, ast.FunctionDef | ast.ClassDef):
                if isinstance(inner, ast.stmt) or is_parameter:
                    is_parameter = False
                    yield outer
            elif isinstance(outer, (ast.Lambda, ast.Module, *COMPREHENSIONS)):
                yield outer
            inner = outer

    def _scope(self, node: ast.AST) -> ast.AST:
        return next(self._scopes(node))

    def resolve(self, name: str, at: ast.AST) -> Variable:
        for depth, scope in enumerate(self._scopes(at)):
            is_seen = not isinstance(scope, ast.Module) and not (depth and isinstance(scope, ast.ClassDef))
            if is_seen and "." not in name and Variable(scope, name) in self.locals:
                return Variable(scope, name)
        part, name = self.program.links.origin(name, at)
        return Variable(self.program.tree, name, "" if part is self.program.layout.script else part.file)

    def of(self, node: ast.AST) -> Variable | None:
        """The variable that holds `x`, `x[i]` or `a.x`."""
        while isinstance(node, ast.Subscript):
            node = node.value
        if isinstance(node, ast.Attribute):
            return None if self.program.qualified(node) else Variable(None, node.attr)
        return self.resolve(node.id, node) if isinstance(node, ast.Name) else None

    def is_use(self, name: ast.Name) -> bool:
        """Whether it needs a value, as in `f(x)`, `x += 1` and `del x`."""
        return not isinstance(name.ctx, ast.Store) or isinstance(self.program.parents[name], ast.AugAssign)

    @functools.cached_property
    def uses(self) -> dict[Variable | None, list[ast.Name]]:
        found = defaultdict(list)
        for name in filter(self.is_use, walk(self.program.tree, ast.Name)):
            found[self.of(name)].append(name)
        return found

    def read_by(self, trees: Iterable[ast.AST]) -> dict[Variable, ast.expr]:
        """The variables from outside that some code reads, each with its first use."""
        trees = list(trees)
        found: dict[Variable, ast.expr] = {}
        for node in walk(trees, ast.expr):
            if isinstance(node, ast.Name | ast.Attribute) and (variable := self.of(node)):
                reads = isinstance(node.ctx, ast.Load) or isinstance(self.program.parents[node], ast.AugAssign)
                if reads and self._is_outside(variable, trees):
                    found.setdefault(variable, node)
        return found

    def written_by(self, trees: Iterable[ast.AST]) -> set[Variable]:
        """The variables from outside that some code binds or changes."""
        trees = list(trees)
        found = set()
        for node in walk(trees, ast.AST):
            if name := _bound_name(node):
                found.add(self.resolve(name, node))
            elif variable := self._changed_by(node):
                found.add(variable)
        return {variable for variable in found if self._is_outside(variable, trees)}

    def _changed_by(self, node: ast.AST) -> Variable | None:
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            return self.of(node)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            # optax's `update` changes nothing and is assigned; a dictionary's stands alone.
            alone = isinstance(self.program.parents[node], ast.Expr)
            indexed = isinstance(node.func.value, ast.Subscript) and not alone  # as in x.at[i].add(1)
            if (node.func.attr in _MUTATORS and not indexed) or (node.func.attr == "update" and alone):
                return None if self.program.qualified(node.func) else self.of(node.func.value)
        return None

    def _is_outside(self, variable: Variable, trees: list[ast.AST]) -> bool:
        return variable.scope is None or not any(self.program.contains(tree, variable.scope) for tree in trees)

    def definitions(self, variable: Variable) -> list[ast.AST]:
        """The functions that a variable may hold, and the expressions that may wrap one."""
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
        """All of `jit(grad(f))`; of `f(x)`, only the functions that `f` makes or is given."""
        if isinstance(value, ast.Name | ast.Attribute) or wraps(value):
            return [value]
        if not isinstance(value, ast.Call):
            return [x for child in getattr(value, "elts", []) for x in self._callables_in(child)]
        makers = self._functions_named(value.func)
        made = [x for maker in makers for x in ast.walk(maker) if isinstance(x, ast.Lambda | ast.FunctionDef)]
        given = [x for x in value.args if wraps(x) or self._functions_named(x)]
        return [*(x for x in made if x not in makers), *given]

    def _functions_named(self, node: ast.expr) -> list[ast.AST]:
        variable = self.of(node)
        return [x for x in self.bindings.get(variable, []) if isinstance(x, ast.FunctionDef)] if variable else []

    def is_mutated(self, variable: Variable) -> bool:
        changes = (node for node in ast.walk(self.program.tree) if self._changed_by(node) == variable)
        return not all(map(self._initializes, changes))

    def _initializes(self, node: ast.AST) -> bool:
        """Whether it is a constructor's `self.x = ...`."""
        function = self.program.function_of(node)
        if not (isinstance(function, ast.FunctionDef) and function.name == "__init__"):
            return False
        return isinstance(node, ast.Attribute) and [ast.unparse(node.value)] == [x.arg for x in function.args.args[:1]]

    def _called_from(self, tree: ast.AST) -> list[ast.AST]:
        if tree not in self._callees:
            self._callees[tree] = [x for variable in self._read_in(tree) for x in self._held_by(variable)]
        return self._callees[tree]

    def reach(self, trees: Iterable[ast.AST]) -> list[ast.AST]:
        """Some code, and all the user's code that running it may run."""
        found = dict.fromkeys(trees)
        waiting = list(found)
        while waiting:
            new = [tree for tree in self._called_from(waiting.pop()) if tree not in found]
            found |= dict.fromkeys(new)
            waiting += new
        return list(found)

    def captured_by(self, trees: Iterable[ast.AST]) -> set[Variable]:
        """What a jit of this code would freeze."""
        return {variable for tree in self.reach(trees) for variable in self._read_in(tree)}

    def changed_by(self, trees: Iterable[ast.AST]) -> set[Variable]:
        """What running this code may bind or change."""
        given = list(trees)
        return self.written_by(given).union(*map(self.changed_by_calling, self.reach(given)[len(given) :]))

    def changed_by_calling(self, function: ast.AST) -> set[Variable]:
        body = function.body if isinstance(function, ast.FunctionDef) else [function]
        return {variable for variable in self.written_by(body) if self._is_outside(variable, [function])}


@functools.lru_cache(maxsize=1)
def variables_in(program: Program) -> Variables:
    """One analysis for all the rules that look at a script."""
    return Variables(program)
