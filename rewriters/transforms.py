"""Finds a script's jits, however they are spelled, with their options, functions and calls."""

import ast
from collections.abc import Sequence

from ..probes.harness.records import CallFacts
from .evidence import Evidence
from .patch import Declined, Patch
from .program import Program, is_call_of, last_name, position
from .variables import Variable, Variables, wraps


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


def _holder(jit: ast.expr, variables: Variables) -> Variable | None:
    """The variable that holds this very jit, and no other."""
    statement = variables.program.statement_of(jit)
    if isinstance(statement, ast.FunctionDef):
        is_method = isinstance(variables.program.parents[statement], ast.ClassDef)
        return None if is_method or statement.decorator_list[:1] != [jit] else variables.resolve(statement.name, jit)
    if not isinstance(statement, ast.Assign):
        return None
    sides = (getattr(x, "elts", [x]) for x in (statement.targets[0], statement.value))
    held = next((variables.of(target) for target, value in zip(*sides, strict=False) if value is jit), None)
    bindings = variables.bindings.get(held, []) if held else []
    return held if sum(not isinstance(x, ast.FunctionDef) or bool(x.decorator_list) for x in bindings) == 1 else None


def uses_of(jit: ast.expr, variables: Variables) -> list[ast.expr]:
    held = _holder(jit, variables)
    names = [x for x in variables.program.own(ast.expr) if isinstance(x, ast.Name | ast.Attribute)] if held else []
    return [jit, *(x for x in names if variables.of(x) == held)]


def calls_of(jit: ast.expr, evidence: Evidence) -> dict[ast.Call, CallFacts]:
    """Those that ran, of the function that a jit makes."""
    uses = uses_of(jit, evidence.variables)
    calls = [x for x in evidence.program.own(ast.Call) if x.func in uses]
    return {call: facts for call in calls if (facts := evidence.call(call)) and facts.jitted}


def _layers(node: ast.AST, variables: Variables) -> list[ast.AST]:
    if isinstance(node, ast.FunctionDef):
        return [*node.decorator_list, node]
    if isinstance(node, ast.Call) and wraps(node) and node.args:
        return [node, *_layers(node.args[0], variables)]
    variable = variables.of(node) if isinstance(node, ast.Name | ast.Attribute) else None
    parents, bindings = variables.program.parents, variables.bindings.get(variable, []) if variable else []
    values = [x if isinstance(x, ast.FunctionDef) else getattr(parents[x], "value", x) for x in bindings]
    values = [x for x in values if position(x) < position(node) and not variables.program.contains(x, node)]
    is_known = len(values) == 1 and (isinstance(values[0], ast.FunctionDef) or wraps(values[0]))
    return _layers(values[0], variables) if is_known else [node]


def layers_under(jit: ast.expr, variables: Variables) -> list[ast.AST]:
    """The transforms within a jit, outermost first, and last the definition if the script has it."""
    parent = variables.program.parents[jit]
    layers = _layers(parent if isinstance(parent, ast.FunctionDef) else jit, variables)
    return layers[layers.index(jit) + 1 :]


def function_under(jit: ast.expr, variables: Variables) -> ast.FunctionDef | None:
    """The definition, if its parameters are those of the jitted function."""
    *transforms, last = layers_under(jit, variables)
    is_same = not any(is_call_of(x, "partial") for x in transforms)
    is_method = isinstance(variables.program.parents[last], ast.ClassDef)
    return last if isinstance(last, ast.FunctionDef) and is_same and not is_method else None


def respell(patch: Patch, evidence: Evidence, jit: ast.expr, kernel: str, option: str) -> None:
    """Put a helper that takes `static_argnums` in the place of a jit. What it makes can only be called."""
    program, keywords = evidence.program, getattr(jit, "keywords", [])
    if getattr(jit, "args", [])[1:] or any(x.arg != "static_argnums" for x in keywords):
        raise Declined("the jit has options other than static_argnums")
    for use in uses_of(jit, evidence.variables):
        parent = program.parents[use]
        is_special = isinstance(parent, ast.Attribute) or (
            keywords and getattr(parent, "keywords", None) and getattr(parent, "func", None) is use
        )
        if is_special:
            raise Declined(f"line {use.lineno} does more than call the jitted function by position")
    helper, options = patch.inline(kernel), ", ".join([option, *map(patch.source.code, keywords)])
    if isinstance(program.parents[jit], ast.FunctionDef):
        patch.replace(jit, f"{patch.module('functools')}.partial({helper}, {options})")
    else:
        patch.replace(jit, f"{helper}({patch.source.code(getattr(jit, 'args', [])[0])}, {options})")
