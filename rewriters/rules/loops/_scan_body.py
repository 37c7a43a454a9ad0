"""Adapts the body of a loop to an item that is a tracer."""

import ast
from collections.abc import Collection

from ....probes.harness.protocol import Kind, LoopFacts
from ....probes.harness.source_spans import dotted
from ...analysis.dataflow import Dataflow
from ...analysis.effects import jumps, side_effect
from ...analysis.program import is_call_of, position, walk
from ...analysis.scopes import Variable
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import Evidence
from ...source_text import Edit


def _slice_length(low: ast.expr, high: ast.expr) -> ast.expr | None:
    """Return `k` for the slices `a : a + k` and `i * k : (i + 1) * k`."""
    if not isinstance(high, ast.BinOp):
        return None
    start = ast.unparse(low)
    for one, other in ((high.left, high.right), (high.right, high.left)):
        if isinstance(high.op, ast.Add) and ast.unparse(one) == start:
            return other
        if isinstance(high.op, ast.Mult) and isinstance(one, ast.BinOp) and ast.unparse(one).endswith(" + 1"):
            products = (ast.BinOp(one.left, ast.Mult(), other), ast.BinOp(other, ast.Mult(), one.left))
            if start in map(ast.unparse, products):
                return other
    return None


def check_body(dataflow: Dataflow, loop: ast.For, owned: Collection[ast.AST]) -> None:
    """Decline unless tracing a loop's body once does what each iteration did. It may change the objects `owned`."""
    if problem := side_effect(dataflow, [*loop.body, loop.iter], owned):
        raise Declined(problem)
    if jumps(loop.body):
        raise Declined("the loop can end early")


def only_appended(loop: ast.For, evidence: Evidence) -> set[Variable]:
    dataflow = evidence.dataflow
    appends = [x.value for x in walk(loop.body, ast.Attribute) if x.attr == "append"]
    lists = {dataflow.resolve(x.id, x) for x in appends if isinstance(x, ast.Name)}
    return lists - {dataflow.variable_of(x) for x in walk(loop, ast.Name) if x not in appends}


def carried_by(
    loop: ast.For, evidence: Evidence, facts: LoopFacts, lists: set[Variable]
) -> dict[Variable, bool] | None:
    """Return the variables that iterations hand on, each with whether it flows in; None if one is a circuit."""
    dataflow, liveness = evidence.dataflow, evidence.dataflow.liveness
    inflow = {dataflow.resolve(x.id, x) for x in liveness.inflow([loop])}
    bound = liveness.stored_by([loop])
    passed = bound & inflow.union(liveness.outflow([loop]))
    circuits = {name for name, kind in facts.variables.items() if kind.name == "circuit"}
    if any("." in name for name in circuits) or circuits & {x.name for x in inflow | passed}:
        return None
    written, function = dataflow.written_by([loop]), evidence.program.function_of(loop)
    elsewhere = dataflow.captured_by(dataflow.reach([loop])[1:])
    for variable in sorted(written, key=lambda x: x.name):
        kind = facts.variables.get(variable.name)
        is_number = kind is not None and (kind.traceable or kind.name == "int")
        is_mutated = variable in inflow and dataflow.is_mutated(variable)
        is_own = variable.scope is function and not is_mutated and (is_number or variable not in passed)
        if variable in elsewhere or not (is_own or variable in lists):
            raise Declined(f"the loop also changes {variable.name}")
    if passed & liveness.stored_by([loop.target]):
        raise Declined("the loop's item is read after it")
    return {x: x in inflow for x in sorted(passed, key=lambda x: x.name)}


def packed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"({', '.join(names)})"


class ScanBody:
    def __init__(
        self, loop: ast.For, evidence: Evidence, carried: list[Variable], static: Collection[ast.AST] = ()
    ) -> None:
        """`static` are the uses of a tracer that need no value of it."""
        self.loop, self.dataflow, self.static = loop, evidence.dataflow, static
        self.traced = self.dataflow.written_by([loop.target]).union(carried)
        for statement in walk(loop.body, ast.stmt):
            if isinstance(statement, ast.Assign | ast.AugAssign) and self.is_traced(statement.value):
                self.traced |= self.dataflow.written_by([statement])

    def is_traced(self, node: ast.AST | None) -> bool:
        uses = walk(node, ast.Name) if node else []
        return any(self.dataflow.variable_of(x) in self.traced and x not in self.static for x in uses)

    def indexing(self, patch: Patch, facts: LoopFacts) -> list[Edit]:
        """Return the edits that let the body index with tracers."""
        source, edits = patch.source, []
        for node in walk(self.loop.body, ast.AST):
            if self.is_traced(getattr(node, "test", None)) or (is_call_of(node, "range") and self.is_traced(node)):
                raise Declined(f"line {position(node)[0]} depends on the number of the layer")
            if not isinstance(node, ast.Subscript) or not self.is_traced(node.slice):
                continue
            if isinstance(node.slice, ast.Slice):
                low, high = node.slice.lower, node.slice.upper
                length = _slice_length(low, high) if low and high and not node.slice.step else None
                if low is None or length is None or self.is_traced(length):
                    raise Declined(f"the slice at line {node.lineno} has no fixed length")
                parts = ", ".join(map(source.code, (node.value, low, length)))
                edits.append(source.replacing(node, f"{patch.module('jax')}.lax.dynamic_slice_in_dim({parts})"))
            elif facts.variables.get(dotted(node.value) or "", Kind("array")).name in ("numpy", "sequence", "tree"):
                array = f"{patch.module('jax.numpy')}.asarray({source.code(node.value)})"
                edits.append(source.replacing(node.value, array))
        return edits
