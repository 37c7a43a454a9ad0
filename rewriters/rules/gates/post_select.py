"""A projector on basis states that is applied as a gate becomes `post_select`.

A projector that is padded with identities is a dense matrix, and `post_select` is two small tensors for each qubit.
It also cuts the qubit's line, which a good path search can use; the default search often finds a worse path
instead. Neither normalizes the state. TensorCircuit forgets a post-selection when it copies, appends or inverts a
circuit, so such scripts are left alone.

Proved from the source: the matrix is this projector whatever the script's arguments, and no code changes it in
place. The circuit is always a plain `Circuit`, and nothing in the script counts, draws, exports or inverts its
gates.

Checked when the script runs: a list of qubits has the length of the projector; otherwise the matrix is applied as
before.
"""

import ast
from typing import Any

import numpy as np

from ...analysis.constant_evaluation import Matrices
from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.gate_calls import (
    FEWEST_DENSE_QUBITS,
    check_classes,
    check_gates_unread,
    circuit_of,
    cost_of_circuits,
    gate_width,
    matrix_of,
    ran_on,
)
from ...analysis.program import Program, is_call_of
from ...editing.patch import Patch
from ...profile_view import Evidence
from ...rule import Proposal, Rule

# A narrower state is so cheap that the time goes into Python.
FEWEST_QUBITS = 14
_FORGETFUL = ("copy", "append", "prepend", "initial_mapping", "enable_lightcone")


def _kept(matrix: Any) -> dict[int, int]:
    """Return by leg the bit that a product of projectors and identities keeps; empty for any other matrix."""
    if matrix is None:
        return {}
    bits = np.array(list(np.ndindex(*[2] * (len(matrix).bit_length() - 1))))
    support = bits[matrix.diagonal() == 1]
    kept = {leg: int(column[0]) for leg, column in enumerate(support.T) if len(set(column)) == 1}
    return kept if np.array_equal(matrix, np.diag((bits[:, list(kept)] == list(kept.values())).all(axis=1))) else {}


def _outcomes(matrices: Matrices, node: ast.expr) -> dict[int, str]:
    """Return by leg the code for the bit that is kept, also where the script chooses between two projectors."""
    code = matrices.program.source.code
    if kept := _kept(matrices.matrix(node)):
        return {leg: str(bit) for leg, bit in kept.items()}
    if isinstance(node, ast.IfExp):
        first, second = (_kept(matrices.matrix(x)) for x in (node.body, node.orelse))
        if list(first) == list(second) == [0]:
            return {0: f"{first[0]} if {code(node.test)} else {second[0]}"}
    # Only a list: the index of an array may be traced, which `keep` must not be.
    options = matrices.value(node.value) if isinstance(node, ast.Subscript) else None
    if isinstance(node, ast.Subscript) and isinstance(options, list | tuple) and options:
        each = [_kept(x) if isinstance(x, np.ndarray) and x.shape == (2, 2) else {} for x in options]
        if all(each):
            return {0: f"{[x[0] for x in each]}[{code(node.slice)}]"}
    return {}


def _projections(dataflow: Dataflow) -> dict[ast.Call, dict[int, str]]:
    program, matrices = dataflow.program, Matrices(dataflow)
    given = {call: node for call in program.own(ast.Call) if (node := matrix_of(program, call))}
    return {call: kept for call, node in given.items() if (kept := _outcomes(matrices, node))}


def find(program: Program) -> list[ast.Call]:
    """Return the first projector; the others change with it."""
    return list(_projections(dataflow_of(program)))[:1]


def _selections(patch: Patch, call: ast.Call, kept: dict[int, str], width: int) -> str:
    code, method = patch.source.code, f"{circuit_of(call)}.post_select"
    if not any(isinstance(x, ast.Starred) for x in call.args):
        return "\n".join(f"{method}({code(call.args[leg])}, keep={bit})" for leg, bit in kept.items())
    qubits = patch.fresh("projected")
    lines = [f"{method}({qubits}[{leg}], keep={bit})" for leg, bit in kept.items()]
    original = f"{code(call.func)}(*{qubits}, {', '.join(map(code, call.keywords))})"
    branches = patch.function(f"if len({qubits}) == {width}:", *lines), patch.function("else:", original)
    return "\n".join([f"{qubits} = [{', '.join(map(code, call.args))}]", *branches])


def rewrite(first: ast.Call, evidence: Evidence) -> list[Proposal]:
    found = {x: kept for x, kept in _projections(evidence.dataflow).items() if ran_on(evidence, [x], "Circuit")}
    calls = [facts for call in found if (facts := evidence.call(call))]
    is_dense = any(gate_width(evidence, call) >= FEWEST_DENSE_QUBITS for call in found)
    searches = any(is_call_of(x, "set_contractor") for x in evidence.program.own(ast.Call))
    if not is_dense and not (searches and any(facts.qubits >= FEWEST_QUBITS for facts in calls)):
        return []
    check_classes(evidence.dataflow, found, "Circuit")
    check_gates_unread(evidence, _FORGETFUL)
    patch, comment = (
        Patch(evidence.program, first),
        "# Post-selection needs no matrix, and cuts the qubit's line.",
    )
    for number, (call, kept) in enumerate(found.items()):
        patch.replace_statements(
            [call], (f"{comment}\n" if number == 0 else "") + _selections(patch, call, kept, gate_width(evidence, call))
        )
    cost, fraction = cost_of_circuits(evidence, calls)
    # With every tenth gate a projector, most lines are cut in every layer.
    saved = 0.8 if is_dense else min(0.5, 5 * fraction)
    return [Proposal.of(patch, first, "the projectors become post_select", comment, cost.times(0, saved, saved))]


RULE = Rule(
    name="post_select",
    summary="Use `post_select` in place of a hand-made projector.",
    tradeoff="The default search for a path often does worse with a post-selection than with a narrow gate.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
)
