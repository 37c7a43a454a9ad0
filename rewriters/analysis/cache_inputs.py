"""Finds what a cached result depends on, and whether a cached circuit can be shared."""

import ast
from collections.abc import Sequence

from ..declined import Declined
from .dataflow import Dataflow
from .library_model import MEASUREMENTS, donates, wraps
from .program import last_name, walk
from .scopes import Variable


def _function(dataflow: Dataflow, variable: Variable) -> ast.AST | None:
    """Return the code of a variable that always holds the same function."""
    (value, *others) = dataflow.assigned(variable) or [dataflow.program.tree]
    if isinstance(value, ast.FunctionDef):
        is_fixed = all(isinstance(x, ast.Constant) for x in value.args.defaults)
    elif wraps(value) or dataflow.program.qualified(value):
        is_fixed = False
    else:
        return None
    is_fixed |= dataflow.program.function_of(value) is dataflow.program.tree and not dataflow.program.loops_around(
        value
    )
    return value if is_fixed and not others else None


def cache_inputs(dataflow: Dataflow, code: Sequence[ast.AST], site: ast.AST) -> list[str]:
    """Return all the data that pure code reads, also through its callees, spelled so that `site` can read it."""
    program, found = dataflow.program, []
    stored, pieces = dataflow.liveness.stored_by(code), [list(code)]
    if donates(program):
        raise Declined("a jit may consume the array that would be kept")
    for piece in pieces:
        for x in walk(piece, ast.Attribute):
            if x.attr in dataflow.program.methods and last_name(x.value) != "self" and not program.qualified(x):
                raise Declined(f"line {x.lineno} calls a method of an object, whose state cannot be checked")
        uses = dataflow.liveness.inflow(piece)
        uses += [x for x in walk(piece, ast.Name) if x.id == "self" and piece is not pieces[0]]
        for use in uses:
            variable, parent = dataflow.resolve(use.id, use), program.parents[use]
            is_field = use.id == "self" and isinstance(parent, ast.Attribute)
            if program.qualified(use) or not dataflow.assigned(variable) or dataflow.is_backend(use):
                continue
            if function := _function(dataflow, Variable(None, last_name(parent)) if is_field else variable):
                pieces += [[function]] if [function] not in pieces else []
                continue
            is_visible = dataflow.resolve(use.id, site) == variable or (
                is_field and bool(dataflow.assigned(dataflow.resolve("self", site)))
            )
            if getattr(program.parents[parent] if is_field else parent, "func", None) in (use, parent):
                raise Declined(f"what {use.id} does at line {use.lineno} cannot be told from the source")
            if variable in stored or not is_visible or not dataflow.liveness.is_bound_at(variable, site):
                raise Declined(f"it reads {use.id}, whose value cannot be checked here")
            found.append(ast.unparse(parent) if is_field else use.id)
    return list(dict.fromkeys(found))


def is_only_measured(dataflow: Dataflow, use: ast.AST, depth: int = 3) -> bool:
    """Return whether the circuit that an expression gives gets no further gate, and stays in its trace."""
    program, parent = dataflow.program, dataflow.program.parents[use]
    if isinstance(parent, ast.Attribute):
        return parent.attr in MEASUREMENTS and getattr(program.parents[parent], "func", None) is parent
    if isinstance(parent, ast.Assign) and len(parent.targets) == 1 and isinstance(parent.targets[0], ast.Name):
        return depth > 0 and stays_measured(dataflow, dataflow.resolve(parent.targets[0].id, use), [parent], depth - 1)
    if not (isinstance(parent, ast.Call) and use in parent.args[:1]):
        return False
    if name := program.qualified(parent.func):
        return name.startswith("tensorcircuit.templates.measurements.") or name.endswith(".expectation_of")
    variable = dataflow.variable_of(parent.func)
    function = _function(dataflow, variable) if variable and isinstance(parent.func, ast.Name) else None
    if not (isinstance(function, ast.FunctionDef) and function.args.args and depth):
        return False
    uses = dataflow.liveness.uses[Variable(function, function.args.args[0].arg)]
    return all(program.function_of(x) is function and is_only_measured(dataflow, x, depth - 1) for x in uses)


def stays_measured(dataflow: Dataflow, variable: Variable, run: Sequence[ast.stmt], depth: int = 3) -> bool:
    """Return whether the circuit that some statements put into a variable is only measured afterwards."""
    function = dataflow.program.function_of(run[0])
    uses = dataflow.liveness.later_uses(variable, run)
    return all(dataflow.program.function_of(x) is function and is_only_measured(dataflow, x, depth) for x in uses)
