"""Finds where the script's dense matrices come from, how large they are, and what they cost."""

import ast
import re

from ...analysis.dataflow import Dataflow
from ...analysis.effects import changed_objects, mutations_in, objects_in
from ...analysis.program import is_call_of, last_name
from ...declined import Declined
from ...profile_view import EstimatedSaving, Evidence

Reference = ast.Name | ast.Attribute | ast.Subscript

_BUILDERS = frozenset("kron PauliStringSum2Dense to_dense toarray todense".split())


def _builds_matrix(node: ast.expr) -> bool:
    if isinstance(node, ast.Call) and is_call_of(node, "zeros") and node.args:
        sides = [ast.unparse(side) for side in getattr(node.args[0], "elts", [])]
        return len(sides) == 2 and sides[0] == sides[1]
    options = [ast.unparse(keyword) for keyword in getattr(node, "keywords", [])]
    return last_name(node) in _BUILDERS or "sparse=False" in options


def derives_from_matrices(dataflow: Dataflow, node: ast.AST) -> bool:
    """Return whether anything that goes into a value builds a dense matrix."""
    return dataflow.may_derive_from(node, _builds_matrix)


def matrix_sizes(evidence: Evidence) -> dict[str, int]:
    """Return by name the rows of the largest square matrix that the profile saw there, or 0 for other data."""
    sizes: dict[str, int] = {}
    for seen in [*(x.variables for x in evidence.record.calls), *(x.variables for x in evidence.record.loops)]:
        for path, kind in seen.items():
            rows = [int(size) for size in re.findall(r"\[(?:\d+, )?(\d+), \1\]", kind.detail)]
            name = path.rpartition(".")[2]
            if kind.name not in ("static", "other"):
                sizes[name] = max([sizes.get(name, 0), *rows])
    return sizes


def cost_of_callers(evidence: Evidence, node: ast.AST) -> EstimatedSaving:
    """Return the time of the lines whose calls lead to a node, since compiled code is charged to them."""
    program, reach = evidence.program, evidence.dataflow.reach
    calls = [x for x in program.own(ast.Call) if any(program.contains(code, node) for code in reach([x.func])[1:])]
    return evidence.cost_of_lines([program.statement_of(call) for call in calls])


def _is_being_built(dataflow: Dataflow, target: ast.expr, uses: list[ast.expr]) -> bool:
    """Return whether an array was made anew in the same function, and has not been used since."""
    program = dataflow.program
    for outer in (x for x in program.ancestors(target) if isinstance(x, ast.stmt)):
        if isinstance(outer, ast.FunctionDef):
            return False
        block, since = program.block_of(outer), []
        for statement in reversed(block[: block.index(outer) + 1]):
            since += [] if isinstance(statement, ast.FunctionDef | ast.ClassDef) else [statement]
            bound = [x for whole in getattr(statement, "targets", []) for x in getattr(whole, "elts", [whole])]
            if any(
                isinstance(x, ast.Name | ast.Attribute) and dataflow.variable_of(x) == dataflow.variable_of(target)
                for x in bound
            ):
                is_used = any(program.contains(code, use) for code in dataflow.reach(since) for use in uses)
                made = objects_in(dataflow, [getattr(statement, "value", statement)])
                return not is_used and all(program.contains(statement, x) for x in made)
    return False


def check_unchanged(dataflow: Dataflow, uses: list[ast.expr]) -> None:
    """Decline if one of the matrices may be changed in place after it has been built."""
    matrices = {x for use in uses for x, _ in dataflow.aliases.objects(use, [0])}
    for mutation in mutations_in(dataflow, dataflow.program.tree):
        target = mutation.target
        if matrices & changed_objects(dataflow, mutation) and not _is_being_built(dataflow, target, uses):
            raise Declined(f"line {target.lineno} may change {ast.unparse(target)} in place")
