"""Where the script's dense matrices come from, how large they are, what they cost, and whether they change in place."""

import ast
import re

from .evidence import Evidence, Stake
from .patch import Declined
from .program import Function, Program, is_call_of, last_name, walk
from .variables import Variable, Variables

Reference = ast.Name | ast.Attribute | ast.Subscript

_BUILDERS = frozenset("kron PauliStringSum2Dense to_dense toarray todense".split())
# These may hand on the very arrays that they are given.
_LENDERS = "zip enumerate reversed list tuple items values asarray reshape ravel view".split()
_IN_PLACE = "fill_diagonal copyto put fill putmask place".split()


def _builds_matrix(node: ast.expr) -> bool:
    if isinstance(node, ast.Call) and is_call_of(node, "zeros") and node.args:
        sides = [ast.unparse(side) for side in getattr(node.args[0], "elts", [])]
        return len(sides) == 2 and sides[0] == sides[1]
    options = [ast.unparse(keyword) for keyword in getattr(node, "keywords", [])]
    return last_name(node) in _BUILDERS or "sparse=False" in options


def _passed_for(program: Program, parameter: ast.arg, function: Function) -> list[ast.AST]:
    names, found = [x.arg for x in function.args.args], list[ast.AST]()
    if parameter.arg not in names:
        return found
    name, from_end = getattr(function, "name", None), names.index(parameter.arg) - len(names)
    if name == "__init__":
        name = getattr(program.parents[function], "name", None)
    positions = names[1:] if names[0] == "self" else names
    for call in program.own(ast.Call):
        keywords = {x.arg: x.value for x in call.keywords}
        if last_name(call.func) == name:
            found += [
                x for key, x in [*zip(positions, call.args, strict=False), *keywords.items()] if key == parameter.arg
            ]
        elif any(x is function or last_name(x) == name for x in call.args):  # as by a solver, or by partial
            found += [
                *getattr(keywords.get("args"), "elts", [])[from_end:][:1],
                *filter(None, [keywords.get(parameter.arg)]),
            ]
    return [*found, *function.args.defaults[from_end:][: -from_end <= len(function.args.defaults)]]


def givers(variables: Variables, variable: Variable) -> list[ast.AST]:
    """The code that a variable may take its value, or its items, from."""
    program, found = variables.program, list[ast.AST]()
    for binding in variables.bindings.get(variable, []):
        holder = next(
            (
                x
                for x in (binding, *program.ancestors(binding))
                if isinstance(x, ast.stmt | ast.comprehension | ast.Lambda)
            ),
            None,
        )
        if isinstance(holder, Function):
            found += _passed_for(program, binding, holder) if isinstance(binding, ast.arg) else [holder]
        else:
            found += filter(None, [getattr(holder, "iter", None) or getattr(holder, "value", None)])
    for call in program.own(ast.Call):
        if (
            isinstance(call.func, ast.Attribute)
            and call.func.attr == "append"
            and variables.of(call.func.value) == variable
        ):
            found += call.args
    return found


def derives_from_matrices(variables: Variables, node: ast.AST) -> bool:
    """Whether anything that goes into a value builds a dense matrix."""
    waiting, seen = [node], set[Variable]()
    while waiting:
        code = waiting.pop()
        if any(map(_builds_matrix, walk(code, ast.expr))):
            return True
        new = variables.read_by([code]).keys() - seen
        seen |= new
        waiting += [giver for variable in new for giver in givers(variables, variable)]
    return False


def matrix_sizes(evidence: Evidence) -> dict[str, int]:
    """By name, the rows of the largest square matrix that the profile saw there, or 0 for other data."""
    sizes: dict[str, int] = {}
    for seen in [*(x.variables for x in evidence.record.calls), *(x.variables for x in evidence.record.loops)]:
        for path, kind in seen.items():
            rows = [int(size) for size in re.findall(r"\[(?:\d+, )?(\d+), \1\]", kind.detail)]
            name = path.rpartition(".")[2]
            if kind.name not in ("static", "other"):
                sizes[name] = max([sizes.get(name, 0), *rows])
    return sizes


def cost_of_callers(evidence: Evidence, node: ast.AST) -> Stake:
    """Of the lines whose calls lead to a node: compiled code is charged to them."""
    program, reach = evidence.program, evidence.variables.reach
    calls = [x for x in program.own(ast.Call) if any(program.contains(code, node) for code in reach([x.func])[1:])]
    return evidence.cost_of_lines([program.statement_of(call) for call in calls])


def _lent(variables: Variables, node: ast.AST) -> list[Variable]:
    """The variables whose arrays an expression may hand on without a copy."""
    parts: list[ast.AST] = [*getattr(node, "elts", []), *(node.values if isinstance(node, ast.Dict) else [])]
    if isinstance(node, ast.Subscript) or (
        isinstance(node, ast.Attribute) and node.attr in ("T", "real", "imag", "flat")
    ):
        parts = [node.value]
    elif isinstance(node, Reference):
        return list(filter(None, [variables.of(node)]))
    elif isinstance(node, ast.Call) and is_call_of(node, *_LENDERS):
        parts = [*node.args, *filter(None, [getattr(node.func, "value", None)])]
    elif isinstance(node, ast.Call):
        functions = [x for x in variables.program.own(ast.FunctionDef) if x.name == last_name(node.func)]
        parts = [x.value for x in walk(functions, ast.Return) if isinstance(x.value, Reference | ast.Tuple)]
        parts = [x for part in parts for x in getattr(part, "elts", [part]) if isinstance(x, Reference)]
    return [variable for part in parts for variable in _lent(variables, part)]


def _changed_in_place(program: Program) -> list[ast.expr]:
    targets: list[ast.expr] = [x.target for x in program.own(ast.AugAssign)]
    targets += [x for x in program.own(ast.Subscript) if isinstance(x.ctx, ast.Store)]
    targets += [x.value for x in program.own(ast.keyword) if x.arg == "out"]
    for call in (x for x in program.own(ast.Call) if is_call_of(x, *_IN_PLACE)):
        targets += call.args[:1] if program.qualified(call.func) else [getattr(call.func, "value", call.func)]
    return targets


def _is_being_built(variables: Variables, target: ast.expr, uses: list[ast.expr]) -> bool:
    """Whether it was made anew in the same function, and has not been used since."""
    program = variables.program
    for outer in (x for x in program.ancestors(target) if isinstance(x, ast.stmt)):
        if isinstance(outer, ast.FunctionDef):
            return False
        block, since = program.block_of(outer), []
        for statement in reversed(block[: block.index(outer) + 1]):
            since += [] if isinstance(statement, ast.FunctionDef | ast.ClassDef) else [statement]
            bound = [x for whole in getattr(statement, "targets", []) for x in getattr(whole, "elts", [whole])]
            if any(isinstance(x, ast.Name | ast.Attribute) and variables.of(x) == variables.of(target) for x in bound):
                is_used = any(program.contains(code, use) for code in variables.reach(since) for use in uses)
                return not is_used and not _lent(variables, getattr(statement, "value", statement))
    return False


def check_unchanged(variables: Variables, uses: list[ast.expr]) -> None:
    """Matrices that are taken apart once may be changed in place only while they are being built."""
    aliases = {variable for use in uses for variable in _lent(variables, use)}
    links = [
        {variable, lender}
        for variable in list(variables.bindings)
        for giver in givers(variables, variable)
        for lender in _lent(variables, giver)
        if not isinstance(variables.program.parents[giver], ast.AugAssign)
    ]
    while new := [link for link in links if link & aliases and not link <= aliases]:
        aliases.update(*new)
    for target in _changed_in_place(variables.program):
        if aliases.intersection(_lent(variables, target)) and not _is_being_built(variables, target, uses):
            raise Declined(f"line {target.lineno} changes {ast.unparse(target)} in place")
