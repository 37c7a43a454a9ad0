"""Recognizes the places where a script turns an array into a Python number, a NumPy array or text."""

import ast

from .program import Program, is_call_of, last_name

_TO_HOST = frozenset("float int complex bool item tolist numpy".split())


def leaves_jax(program: Program, call: ast.Call) -> bool:
    """Return whether a call needs the value of its argument, which a tracer does not have."""
    return last_name(call.func) in _TO_HOST or program.qualified(call.func).startswith(("numpy.", "math.", "scipy."))


def converted(node: ast.AST, program: Program) -> ast.expr | None:
    """Return `x` if a node is `float(x)`, `x.item()`, `K.numpy(x)` or the like."""
    if not isinstance(node, ast.Call) or node.keywords:
        return None
    if isinstance(node.func, ast.Attribute) and is_call_of(node, "item", "tolist") and not node.args:
        return node.func.value
    is_numpy = program.qualified(node.func) in ("numpy.array", "numpy.asarray")
    is_conversion = is_numpy or is_call_of(node, "float", "int", "complex", "numpy")
    return node.args[0] if is_conversion and len(node.args) == 1 else None


def goes_to_host(use: ast.AST, program: Program) -> bool:
    """Return whether an expression is only converted, formatted or printed."""
    parent = program.parents[use]
    if isinstance(parent, ast.FormattedValue):
        return parent.conversion == -1
    calls = [parent, program.parents[parent]] if isinstance(parent, ast.Attribute) else [parent]
    return any(converted(x, program) is use for x in calls) or is_call_of(parent, "print")
