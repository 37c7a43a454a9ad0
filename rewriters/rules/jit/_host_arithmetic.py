"""Finds the arithmetic on a loop's integers, which stays in Python when the code around it is compiled."""

import ast
from collections.abc import Collection, Iterator

from ...analysis.dataflow import Dataflow
from ...analysis.program import COMPREHENSIONS, walk
from ...analysis.scopes import Variable

_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.IfExp, ast.Subscript, ast.Call)
_PARTS = (*_ARITHMETIC, ast.Compare, ast.BoolOp, ast.Slice, ast.Tuple, ast.Name, ast.Attribute, ast.Constant)
# What lies within these runs only sometimes, or with variables of its own.
_CONDITIONAL = (ast.IfExp, ast.BoolOp, ast.Lambda, *COMPREHENSIONS)
_BUILTINS = ("min", "max", "abs", "pow", "len", "round", "divmod")


def host_arithmetic(
    dataflow: Dataflow, node: ast.AST, integers: Collection[Variable], on_device: Collection[Variable]
) -> Iterator[ast.expr]:
    """Yield the largest expressions that compute with one of the `integers`, and read nothing that is `on_device`."""
    if isinstance(node, _ARITHMETIC):
        reads = dataflow.read_by([node])
        callees = [x.func for x in walk(node, ast.Call)]
        is_plain = all(isinstance(x, _PARTS) for x in walk(node, ast.expr)) and all(
            isinstance(x, ast.Name) and x.id in _BUILTINS and x.id not in dataflow.program.functions for x in callees
        )
        if is_plain and any(x in integers for x in reads) and not any(x in on_device for x in reads):
            yield node
            return
    for child in () if isinstance(node, _CONDITIONAL) else ast.iter_child_nodes(node):
        yield from host_arithmetic(dataflow, child, integers, on_device)


def is_real(node: ast.expr) -> bool:
    """Return whether an expression is sure to give no integer."""
    match node:
        case ast.BinOp(left, operator, right):
            return isinstance(operator, ast.Div) or is_real(left) or is_real(right)
        case ast.IfExp(_, first, second):
            return is_real(first) and is_real(second)
        case ast.UnaryOp(ast.USub(), operand):
            return is_real(operand)
    return isinstance(node, ast.Constant) and isinstance(node.value, float | complex)
