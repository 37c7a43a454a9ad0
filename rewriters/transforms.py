"""Finds a script's jits, however they are spelled, with their options, functions and calls."""

import ast
from collections.abc import Sequence

from ..probes.harness.records import CallFacts
from .evidence import Evidence
from .program import Program, is_call_of, last_name, position
from .variables import Variables, wraps


def _is_jit(node: ast.expr) -> bool:
    """`jit`, `jit(...)` or `partial(jit, ...)`."""
    if is_call_of(node, "partial"):
        return any(map(_is_jit, getattr(node, "args", [])[:1]))
    return last_name(node.func if isinstance(node, ast.Call) else node) == "jit"


def jits_in(program: Program) -> list[ast.expr]:
    """The decorators and the calls."""
    decorators = [x for function in program.own(ast.FunctionDef) for x in function.decorator_list if _is_jit(x)]
    calls = [x for x in program.own(ast.Call) if is_call_of(x, "jit") and x.args and x not in decorators]
    return sorted([*decorators, *calls], key=position)


def static_keywords(jit: ast.expr) -> list[ast.keyword]:
    return [x for x in getattr(jit, "keywords", []) if x.arg in ("static_argnums", "static_argnames")]


def static_parameters(jit: ast.expr, names: Sequence[str]) -> set[str]:
    listed = [x.value for keyword in static_keywords(jit) for x in ast.walk(keyword) if isinstance(x, ast.Constant)]
    return {name for index, name in enumerate(names) if index in listed or name in listed}


def calls_of(jit: ast.expr, evidence: Evidence) -> dict[ast.Call, CallFacts]:
    """Those that ran, of the function that a jit makes."""
    program, variables = evidence.program, evidence.variables
    held = variables.written_by([program.statement_of(jit)])
    calls = [x for x in program.own(ast.Call) if x.func is jit or variables.of(x.func) in held]
    return {call: facts for call in calls if (facts := evidence.call(call)) and facts.jitted}


def layers_of(node: ast.AST, variables: Variables) -> list[ast.AST]:
    """The transforms that make up a function, outermost first, and last its definition if the script has it."""
    if isinstance(node, ast.FunctionDef):
        return [*node.decorator_list, node]
    if isinstance(node, ast.Call) and wraps(node) and node.args:
        return [node, *layers_of(node.args[0], variables)]
    variable = variables.of(node) if isinstance(node, ast.Name | ast.Attribute) else None
    bindings = variables.bindings.get(variable, []) if variable else []
    values = [
        x if isinstance(x, ast.FunctionDef) else getattr(variables.program.parents[x], "value", x) for x in bindings
    ]
    values = [x for x in values if not variables.program.contains(x, node)]  # as in f = jit(f)
    is_known = len(values) == 1 and (isinstance(values[0], ast.FunctionDef) or wraps(values[0]))
    return layers_of(values[0], variables) if is_known else [node]
