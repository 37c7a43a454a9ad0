"""The overlap of two circuits, or of a circuit and an MPS, is contracted without their dense states.

It takes `vdot(a, b)`, and `sum`, `@`, `dot`, `inner`, `tensordot` and `einsum` with one side conjugated. The states
may pass through variables and plain functions, but must have no other use. Each becomes its tensor network, which
later gates do not change.

Proved from the source: in every run each state comes from a `Circuit` without truncation or from an `MPSCircuit`.
"""

import ast
import re

from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.gate_calls import check_classes
from ...analysis.program import Program, is_call_of, last_name
from ...analysis.state_uses import networks_pay, reads_state, receiver_width, saving_of
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import Evidence
from ...rule import Proposal, Rule
from ...source_text import Edit

Sides = dict[str, ast.expr]  # the bra and the ket, in the order in which they are evaluated


def _operands(program: Program, call: ast.Call) -> list[ast.expr]:
    """Return the operands alike for `np.sum(x)`, `K.sum(x)` and `x.sum()`."""
    is_method = isinstance(call.func, ast.Attribute) and len(call.args) == is_call_of(call, "dot")
    operands = [call.func.value, *call.args] if is_method else call.args  # type: ignore[attr-defined]
    is_users = last_name(call.func) in program.functions or (isinstance(call.func, ast.Name) and call.func.id == "sum")
    return [] if is_users else [*operands, *(keyword.value for keyword in call.keywords)]


def _conjugated(program: Program, node: ast.expr) -> ast.expr | None:
    node = node.value if isinstance(node, ast.Attribute) and node.attr == "T" else node
    is_conjugate = isinstance(node, ast.Call) and is_call_of(node, "conj", "conjugate")
    operands = _operands(program, node) if isinstance(node, ast.Call) and is_conjugate else []
    return operands[0] if len(operands) == 1 else None


def _factors(program: Program, node: ast.expr) -> list[ast.expr]:
    """Return the two arrays of an expression that sums the products of their entries."""
    if isinstance(node, ast.BinOp):
        return [node.left, node.right] if isinstance(node.op, ast.MatMult) else []
    operands = _operands(program, node) if isinstance(node, ast.Call) else []
    if is_call_of(node, "sum") and len(operands) == 1 and isinstance(product := operands[0], ast.BinOp):
        return [product.left, product.right] if isinstance(product.op, ast.Mult) else []
    if is_call_of(node, "tensordot") and len(operands) == 3:
        return operands[:2] if re.fullmatch(r"1|[\[(]*0[\]),]*, [\[(]*0[\]),]*", ast.unparse(operands[2])) else []
    if is_call_of(node, "einsum") and len(operands) == 3:
        return operands[1:] if re.fullmatch(r"'(\w), ?\1(->)?'", ast.unparse(operands[0])) else []
    return operands if is_call_of(node, "vdot", "dot", "inner", "matmul") else []


def _sides(program: Program, node: ast.expr) -> Sides:
    if len(factors := _factors(program, node)) != 2:
        return {}
    first, second = factors
    if is_call_of(node, "vdot"):
        return {"bra": first, "ket": second}
    if bra := _conjugated(program, first):
        return {"bra": bra, "ket": second}
    return {"ket": first, "bra": bra} if (bra := _conjugated(program, second)) else {}


class _Flow:
    """The overlaps of a script, and the calls that their states come from."""

    def __init__(self, dataflow: Dataflow) -> None:
        program = dataflow.program
        self.uses = {call: dataflow.final_uses(call) for call in program.own(ast.Call) if reads_state(call)}
        self.sources = {use: call for call, uses in self.uses.items() for use in uses}
        found = {node: _sides(program, node) for node in program.own(ast.expr)}
        self.overlaps = {node: x for node, x in found.items() if x and all(side in self.sources for side in x.values())}

    def with_shared_states(self, first: ast.expr) -> list[ast.expr]:
        group = [first]
        for member in group:
            states = self.states([member])
            group += [x for x in self.overlaps if x not in group and set(states) & set(self.states([x]))]
        return group

    def states(self, overlaps: list[ast.expr]) -> list[ast.Call]:
        return list(dict.fromkeys(self.sources[side] for x in overlaps for side in self.overlaps[x].values()))


def find(program: Program) -> list[ast.expr]:
    """Return the first of each group of overlaps that share states."""
    flow = _Flow(dataflow_of(program))
    order = list(flow.overlaps)
    return [node for node in order if min(map(order.index, flow.with_shared_states(node))) == order.index(node)]


def rewrite(first: ast.expr, evidence: Evidence) -> list[Proposal]:
    program, flow = evidence.program, _Flow(evidence.dataflow)
    overlaps = flow.with_shared_states(first)
    states = flow.states(overlaps)
    # To the profile, an MPS is "special", as is all that truncates; of those, a density matrix has two axes.
    qubits = min(receiver_width(evidence, call, "Circuit", "special") for call in states)
    shapes = [facts.result.detail for call in states if (facts := evidence.call(call)) and facts.result]
    if not networks_pay(evidence, qubits, 1) or any("," in shape for shape in shapes):
        return []
    check_classes(evidence.dataflow, states, "Circuit", "MPSCircuit")
    sides = [side for node in overlaps for side in flow.overlaps[node].values()]
    for use in (use for call in states for use in flow.uses[call] if use not in sides):
        raise Declined(f"line {use.lineno} needs the dense state too")
    patch = Patch(program, first)
    for call in states:
        stop = patch.source.stop(call.func)
        patch.edits.append(Edit(stop - len(last_name(call.func)), stop, "get_quvector"))
    overlap, inner = patch.inline("network_overlap"), list(patch.edits)
    for node in overlaps:
        texts = {name: patch.source.code(side, inner) for name, side in flow.overlaps[node].items()}
        arguments = texts.values() if next(iter(texts)) == "bra" else map("=".join, texts.items())
        patch.replace(node, f"{overlap}({', '.join(arguments)})")
    comment = "# The two networks are contracted with each other, without their dense states."
    patch.insert_before(program.statement_of(first), comment)
    change = "the overlap is contracted without dense states"
    return [Proposal.of(patch, first, change, comment, saving_of(evidence, states, qubits))]


RULE = Rule(
    name="direct_overlap",
    summary="Contract the overlap of two circuits or MPS without dense states.",
    tradeoff="Both circuits are contracted for every overlap, and together they are twice as deep.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
)
