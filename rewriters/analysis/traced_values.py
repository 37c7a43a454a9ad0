"""Finds the values that would be tracers if some code were compiled by JAX."""

import ast
from collections.abc import Iterable, Iterator

from .dataflow import Dataflow
from .host_transfers import leaves_jax
from .library_model import is_framework
from .program import Function, is_call_of, last_name, walk
from .scopes import Variable

_KNOWN_WHILE_TRACING = frozenset("shape ndim size dtype _nqubits len isinstance shape_tuple sizen".split())
_COMPARING_BUILTINS = ("range", "min", "max", "sorted", "round", "any", "all", "str", "format")


def parameters_for(dataflow: Dataflow, callee: ast.AST, keys: list[str]) -> Iterator[Variable]:
    """Yield the parameters that receive a call's arguments, which are given by position or keyword."""
    for target in dataflow.targets(callee):
        given = sum(len(x.args) - 1 for x in target.wrappers if isinstance(x, ast.Call) and is_call_of(x, "partial"))
        signature = target.function.args
        names = [x.arg for x in (*signature.posonlyargs, *signature.args) if x.arg != "self"][given:]
        by_key = {str(position): name for position, name in enumerate(names)}
        yield from (Variable(target.function, by_key.get(key, key)) for key in keys)


class Tracers:
    def __init__(self, dataflow: Dataflow, trees: list[ast.AST], inputs: Iterable[Variable]) -> None:
        """Follow the traced `inputs`, and the results of JAX and TensorCircuit, through the code `trees`."""
        self.dataflow, self.nodes = dataflow, walk(trees, ast.AST)
        self.traced: set[Variable | None] = set(inputs)
        self.returning: set[ast.AST] = set()
        inside, before = set(self.nodes), -1
        named = {dataflow.variable_of(x) for x in self.nodes if isinstance(x, ast.Name)}
        flows = [(x, y) for x in named for y in dataflow.givers(x) if y in inside and isinstance(y, ast.expr)]
        results = [(x, y) for x in inside if isinstance(x, Function) for y in dataflow.returned_by(x)]
        while before < (before := len(self.traced) + len(self.returning)):
            self.traced.update([variable for variable, value in flows if self.holds(value)])
            self.returning.update([function for function, value in results if self.holds(value)])

    def holds(self, node: ast.AST) -> bool:
        """Return whether an expression may be a tracer."""
        program = self.dataflow.program
        if isinstance(node, ast.Name):
            return self.dataflow.variable_of(node) in self.traced
        if last_name(getattr(node, "func", node)) in _KNOWN_WHILE_TRACING:
            return False
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot):
            return False
        if isinstance(node, ast.Call):
            name = program.qualified(node.func)
            if (
                name.startswith(("tensorcircuit.", "tc_runtime.", "jax."))
                or self.dataflow.backend_method(node.func)
                or is_framework(program, node.func)
            ):
                return ".graphs." not in name and ".lattice." not in name
            if functions := [x for x in self.dataflow.layers(node.func) if isinstance(x, Function)]:
                return not self.returning.isdisjoint(functions)
        return any(map(self.holds, ast.iter_child_nodes(node)))

    def may_need_value(self) -> bool:
        """Return whether any of the code, in a branch that ran or not, may need the value of a tracer."""
        return any(self.holds(operand) for node in self.nodes for operand in self._needed_by(node))

    def _needed_by(self, node: ast.AST) -> Iterable[ast.AST]:
        match node:
            case ast.If(test) | ast.While(test) | ast.IfExp(test) | ast.Assert(test) | ast.Match(test):
                return [test]
            case ast.BoolOp(_, operands) | ast.comprehension(_, _, operands):
                return operands
            case ast.FormattedValue(value) | ast.UnaryOp(ast.Not(), value) | ast.Subscript(_, value, ast.Load()):
                return [value]
            case ast.Assign([ast.Subscript()]) | ast.AugAssign(ast.Subscript()):
                return [node]
            case ast.Call(function) if leaves_jax(self.dataflow.program, node) or (
                isinstance(function, ast.Name) and function.id in _COMPARING_BUILTINS
            ):
                return ast.iter_child_nodes(node)
        return []
