"""Which values would be tracers, if code that ran on another back end were compiled by JAX."""

import ast
from collections.abc import Iterable, Iterator

from .backend_names import chain, is_framework, method_of
from .program import Function, arguments_of, is_call_of, last_name, walk
from .variables import Variable, Variables

_KNOWN_WHILE_TRACING = frozenset("shape ndim size dtype _nqubits len isinstance shape_tuple sizen".split())


class Tracers:
    def __init__(self, variables: Variables, trees: list[ast.AST], inputs: Iterable[tuple[ast.AST, list[str]]]) -> None:
        """`inputs` are callees, each with the positions or keywords of its traced arguments."""
        self.variables = variables
        self.traced = {x for callee, keys in inputs for x in self._parameters(callee, keys)}
        self.returning: set[ast.AST] = set()
        nodes, before = walk(trees, ast.AST), -1
        while before < (before := len(self.traced) + len(self.returning)):
            for node in nodes:
                self._spread(node)

    def holds(self, node: ast.AST) -> bool:
        program = self.variables.program
        if isinstance(node, ast.Name):
            return self.variables.of(node) in self.traced
        if last_name(getattr(node, "func", node)) in _KNOWN_WHILE_TRACING:
            return False
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot):
            return False
        if isinstance(node, ast.Call):
            name = program.qualified(node.func)
            if (
                name.startswith("tensorcircuit.")
                or method_of(self.variables, node.func)
                or is_framework(program, node.func)
            ):
                return ".graphs." not in name and ".lattice." not in name
            if functions := [x for x in chain(self.variables, node.func) if isinstance(x, Function)]:
                return not self.returning.isdisjoint(functions)
        return any(map(self.holds, ast.iter_child_nodes(node)))

    def _parameters(self, callee: ast.AST, keys: list[str]) -> Iterator[Variable]:
        given = 0
        for node in chain(self.variables, callee):
            if isinstance(node, ast.Call) and is_call_of(node, "partial"):
                given += len(node.args) - 1
            elif isinstance(node, Function):
                names = [x.arg for x in (*node.args.posonlyargs, *node.args.args) if x.arg != "self"][given:]
                by_key = {str(position): name for position, name in enumerate(names)}
                yield from (Variable(node, by_key.get(key, key)) for key in keys)

    def _bind(self, target: ast.expr, value: ast.expr) -> None:
        parts = getattr(target, "elts", [])
        if isinstance(value, ast.Call) and is_call_of(value, "enumerate") and parts:
            self._bind(parts[-1], value.args[0])
        elif len(sources := getattr(value, "args" if is_call_of(value, "zip") else "elts", [])) == len(parts) > 0:
            for part, source in zip(parts, sources, strict=True):
                self._bind(part, source)
        elif parts:
            for part in parts:
                self._bind(part, value)
        elif self.holds(value) and (variable := self.variables.of(target)):
            self.traced.add(variable)

    def _spread(self, node: ast.AST) -> None:
        if isinstance(node, ast.Assign):
            for target in node.targets:
                self._bind(target, node.value)
        elif isinstance(node, ast.AugAssign | ast.AnnAssign | ast.NamedExpr) and node.value:
            self._bind(node.target, node.value)
        elif isinstance(node, ast.For | ast.comprehension):
            self._bind(node.target, node.iter)
        elif isinstance(node, ast.Return) and self.holds(node):
            self.returning.add(self.variables.program.function_of(node))
        elif isinstance(node, ast.Lambda) and self.holds(node.body):
            self.returning.add(node)
        elif isinstance(node, ast.Call):
            keys = [key for key, value in arguments_of(node).items() if self.holds(value)]
            self.traced.update(self._parameters(node.func, keys))
            if isinstance(node.func, ast.Attribute) and node.func.attr in ("append", "extend") and node.args:
                self._bind(node.func.value, node.args[0])
