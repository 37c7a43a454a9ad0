"""Resolves names to variables, and finds where each variable is bound, read and changed."""

import ast
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .program import COMPREHENSIONS, Program, walk

_MUTATORS = frozenset(
    "append extend insert pop remove clear sort reverse add discard setdefault popitem fill put resize".split()
)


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


class Scopes:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.bindings: dict[Variable, list[ast.AST]] = defaultdict(list)
        self.shared: dict[ast.AST, set[str]] = defaultdict(set)  # declared global or nonlocal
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
        """Return the variable that a name means at a place."""
        for depth, scope in enumerate(self._scopes(at)):
            is_seen = not isinstance(scope, ast.Module) and not (depth and isinstance(scope, ast.ClassDef))
            if is_seen and "." not in name and Variable(scope, name) in self.locals:
                return Variable(scope, name)
        part, name = self.program.links.origin(name, at)
        return Variable(self.program.tree, name, "" if part is self.program.layout.script else part.file)

    def variable_of(self, node: ast.AST) -> Variable | None:
        """Return the variable that holds `x`, `x[i]` or `a.x`."""
        while isinstance(node, ast.Subscript):
            node = node.value
        if isinstance(node, ast.Attribute):
            return None if self.program.qualified(node) else Variable(None, node.attr)
        return self.resolve(node.id, node) if isinstance(node, ast.Name) else None

    def assigned(self, variable: Variable | None) -> list[ast.AST]:
        """Return each value that is assigned to a variable, and for any other way of binding it the binding."""
        bindings = self.bindings.get(variable, []) if variable else []
        parents = [self.program.parents[binding] for binding in bindings]
        return [
            parent.value if isinstance(parent, ast.Assign | ast.AnnAssign) and parent.value else binding
            for binding, parent in zip(bindings, parents, strict=True)
        ]

    def reads(self, variable: Variable | None) -> list[ast.Name]:
        """Return the names that load a variable; unlike `uses`, without `x += 1` and `del x`."""
        return [name for name in self.uses[variable] if isinstance(name.ctx, ast.Load)]

    def is_use(self, name: ast.Name) -> bool:
        """Return whether a name needs a value, as in `f(x)`, `x += 1` and `del x`."""
        return not isinstance(name.ctx, ast.Store) or isinstance(self.program.parents[name], ast.AugAssign)

    @functools.cached_property
    def uses(self) -> dict[Variable | None, list[ast.Name]]:
        found = defaultdict(list)
        for name in filter(self.is_use, walk(self.program.tree, ast.Name)):
            found[self.variable_of(name)].append(name)
        return found

    def read_by(self, trees: Iterable[ast.AST]) -> dict[Variable, ast.expr]:
        """Return the outer variables that some code reads itself, each with its first use."""
        trees = list(trees)
        found: dict[Variable, ast.expr] = {}
        for node in walk(trees, ast.expr):
            if isinstance(node, ast.Name | ast.Attribute) and (variable := self.variable_of(node)):
                reads = isinstance(node.ctx, ast.Load) or isinstance(self.program.parents[node], ast.AugAssign)
                if reads and self._is_outside(variable, trees):
                    found.setdefault(variable, node)
        return found

    def written_by(self, trees: Iterable[ast.AST]) -> set[Variable]:
        """Return the outer variables that some code binds or changes itself."""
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
            return self.variable_of(node)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            # optax's `update` changes nothing and is assigned; a dictionary's stands alone.
            alone = isinstance(self.program.parents[node], ast.Expr)
            indexed = isinstance(node.func.value, ast.Subscript) and not alone  # as in x.at[i].add(1)
            if (node.func.attr in _MUTATORS and not indexed) or (node.func.attr == "update" and alone):
                return None if self.program.qualified(node.func) else self.variable_of(node.func.value)
        return None

    def _is_outside(self, variable: Variable, trees: list[ast.AST]) -> bool:
        return variable.scope is None or not any(self.program.contains(tree, variable.scope) for tree in trees)

    def is_mutated(self, variable: Variable) -> bool:
        """Return whether any code changes a variable's value in place, constructors aside."""
        changes = (node for node in ast.walk(self.program.tree) if self._changed_by(node) == variable)
        return not all(map(self._initializes, changes))

    def _initializes(self, node: ast.AST) -> bool:
        """Return whether a node is a constructor's `self.x = ...`."""
        function = self.program.function_of(node)
        if not (isinstance(function, ast.FunctionDef) and function.name == "__init__"):
            return False
        return isinstance(node, ast.Attribute) and [ast.unparse(node.value)] == [x.arg for x in function.args.args[:1]]

    def changed_by_calling(self, function: ast.AST) -> set[Variable]:
        """Return the outer variables that the body of a function binds or changes."""
        body = function.body if isinstance(function, ast.FunctionDef) else [function]
        return {variable for variable in self.written_by(body) if self._is_outside(variable, [function])}
