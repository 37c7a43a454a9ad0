"""Finds a script's jits, however they are spelled, with their options, functions and calls."""

import ast
from collections.abc import Sequence

from ...probes.harness.protocol import CallFacts
from ..profile_view import Evidence
from .dataflow import Dataflow
from .program import Program, is_call_of, last_name, position
from .scopes import Variable


def _is_jit(node: ast.expr) -> bool:
    """Return whether a decorator is `jit`, `jit(...)` or `partial(jit, ...)`."""
    if is_call_of(node, "partial"):
        return any(map(_is_jit, getattr(node, "args", [])[:1]))
    return last_name(node.func if isinstance(node, ast.Call) else node) == "jit"


def jits_in(program: Program) -> list[ast.expr]:
    """Return the decorators and the calls that make a jit."""
    decorators = [x for function in program.own(ast.FunctionDef) for x in function.decorator_list if _is_jit(x)]
    calls = [x for x in program.own(ast.Call) if is_call_of(x, "jit") and x.args and x not in decorators]
    return sorted([*decorators, *calls], key=position)


def static_keywords(jit: ast.expr) -> list[ast.keyword]:
    return [x for x in getattr(jit, "keywords", []) if x.arg in ("static_argnums", "static_argnames")]


def static_parameters(jit: ast.expr, names: Sequence[str]) -> set[str]:
    listed = [x.value for keyword in static_keywords(jit) for x in ast.walk(keyword) if isinstance(x, ast.Constant)]
    return {name for index, name in enumerate(names) if index in listed or name in listed}


def _holder(jit: ast.expr, dataflow: Dataflow) -> Variable | None:
    """Return the variable that holds this very jit, and nothing else."""
    statement = dataflow.program.statement_of(jit)
    if isinstance(statement, ast.FunctionDef):
        is_method = isinstance(dataflow.program.parents[statement], ast.ClassDef)
        return None if is_method or statement.decorator_list[:1] != [jit] else dataflow.resolve(statement.name, jit)
    if not isinstance(statement, ast.Assign):
        return None
    sides = (getattr(x, "elts", [x]) for x in (statement.targets[0], statement.value))
    held = next((dataflow.variable_of(target) for target, value in zip(*sides, strict=False) if value is jit), None)
    bindings = dataflow.bindings.get(held, []) if held else []
    return held if sum(not isinstance(x, ast.FunctionDef) or bool(x.decorator_list) for x in bindings) == 1 else None


def uses_of(jit: ast.expr, dataflow: Dataflow) -> list[ast.expr]:
    """Return the jit itself, and the names and attributes that stand for it."""
    held = _holder(jit, dataflow)
    names = [x for x in dataflow.program.own(ast.expr) if isinstance(x, ast.Name | ast.Attribute)] if held else []
    return [jit, *(x for x in names if dataflow.variable_of(x) == held)]


def calls_of(jit: ast.expr, evidence: Evidence) -> dict[ast.Call, CallFacts]:
    """Return the calls of a jitted function that ran, each with its profile."""
    uses = uses_of(jit, evidence.dataflow)
    calls = [x for x in evidence.program.own(ast.Call) if x.func in uses]
    return {call: facts for call in calls if (facts := evidence.call(call)) and facts.jitted}


def layers_under(jit: ast.expr, dataflow: Dataflow) -> list[ast.AST]:
    """Return the transforms within a jit, outermost first, and last the definition if the script has just one."""
    parent = dataflow.program.parents[jit]
    if isinstance(parent, ast.FunctionDef):
        return [*parent.decorator_list[parent.decorator_list.index(jit) + 1 :], parent]
    inner = getattr(jit, "args", [jit])[0]
    return dataflow.layers(inner) if len(dataflow.targets(inner)) == 1 else [inner]


def function_under(jit: ast.expr, dataflow: Dataflow) -> ast.FunctionDef | None:
    """Return the definition under a jit, if its parameters are those of the jitted function."""
    *transforms, last = layers_under(jit, dataflow)
    is_same = not any(is_call_of(x, "partial") for x in transforms)
    is_method = isinstance(dataflow.program.parents[last], ast.ClassDef)
    return last if isinstance(last, ast.FunctionDef) and is_same and not is_method else None
