"""A two-qubit gate that is the exponential of the 15 Pauli generators becomes `su4`.

To recognize the gate, the rule computes the script's matrix for random complex angles. That must give TensorCircuit's
matrix, global phase included, up to one factor on the angles. `su4` sums the generators in one step, and
`merge_gates` can then build all such gates as one batch. A KAK sequence has other angles than `su4`, and is left to
`merge_gates`. No workload is known on which this rule alone gains enough to be kept.

Proved from the source: the matrix is computed from the angles and from constants that no code changes. The circuit
is always a plain `Circuit` or `DMCircuit`, and nothing in the script counts, draws, exports or inverts its gates.
"""

import ast
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...analysis.constant_evaluation import PAULIS, Matrices, from_scipy
from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.gate_calls import (
    check_classes,
    check_gates_unread,
    circuit_of,
    cost_of_circuits,
    matrix_of,
    ran_on,
)
from ...analysis.program import Program, is_call_of, walk
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import Evidence
from ...rule import Proposal, Rule

GENERATORS = np.array([np.kron(*pair) for pair in itertools.product(PAULIS.values(), repeat=2)][1:])
# What scripts multiply the exponent by, relative to TensorCircuit's -i.
FACTORS = (1, -1, 0.5, -0.5, 2, -2)
# Rounding in double precision, and far less than any constant that is written with too few digits.
EXACT = 1e-13
# As in: h = 0, a loop that adds to it, u = expm(h).
MOST_STEPS_BEFORE = 4


@dataclass(frozen=True)
class Exponential:
    gate: ast.Call
    angles: ast.expr
    before: list[ast.stmt]  # statements that serve this gate alone
    factor: float | None  # None if the matrix is not that of su4
    takes_more: bool  # further angles would be ignored


def _preparations(dataflow: Dataflow, gate: ast.Call) -> Iterator[list[ast.stmt]]:
    """Yield ever more of the statements right before a gate, as long as nothing else reads what they bind."""
    program, statement = dataflow.program, dataflow.program.statement_of(gate)
    block = program.block_of(statement)
    at = block.index(statement)
    for start in range(at, max(0, at - MOST_STEPS_BEFORE) - 1, -1):
        before = block[start:at]
        written = dataflow.written_by(before)
        names = [x for x in walk(before, ast.Name) if dataflow.variable_of(x) in written]
        inside = {x for tree in [*before, *gate.keywords] for x in ast.walk(tree)}
        if all(read in inside for name in names for read in dataflow.reads(dataflow.variable_of(name))):
            yield before


def _factor(build: Callable[[Any], Any]) -> float | None:
    samples = 0.2 * np.random.default_rng(0).normal(size=(3, 15, 2)) @ [1, 1j]
    pairs = [(build(angles.copy()), np.tensordot(angles, GENERATORS, 1)) for angles in samples]
    fitting = (
        x
        for x in FACTORS
        if all(got is not None and np.abs(got - from_scipy("expm", -1j * x * h)).max() < EXACT for got, h in pairs)
    )
    return next(fitting, None)


def _as_exponential(matrices: Matrices, gate: ast.Call, matrix: ast.expr) -> Exponential | None:
    dataflow = matrices.dataflow
    for before in _preparations(dataflow, gate):
        written = dataflow.written_by(before)
        options = [x for x in walk([*before, matrix], ast.expr) if isinstance(x, ast.Name | ast.Subscript)]
        for angles in (x for x in options if not written & set(dataflow.read_by([x]))):

            def build(values: Any, name: str = ast.unparse(angles), before: list[ast.stmt] = before) -> Any:
                return matrices.matrix(matrix, {name: values}, before)

            if not walk(angles, ast.Call) and _takes_first_fifteen(build):
                return Exponential(gate, angles, before, _factor(build), build(np.ones(16, complex)) is not None)
    return None


def _takes_first_fifteen(build: Callable[[Any], Any]) -> bool:
    angles = np.linspace(0.1, 1, 16, dtype=complex)
    plain, longer, turned = map(build, (angles[:15].copy(), angles.copy(), np.append(angles[:14], 0)))
    ignores_more = longer is None or np.array_equal(plain, longer)
    return np.shape(plain) == (4, 4) and ignores_more and not np.array_equal(plain, turned)


def _exponentials(dataflow: Dataflow) -> list[Exponential]:
    program, matrices = dataflow.program, Matrices(dataflow)
    calls = program.own(ast.Call) if any(is_call_of(x, "expm") for x in program.own(ast.Call)) else []
    given = {call: node for call in calls if (node := matrix_of(program, call)) and len(call.args) <= 2}
    return [found for call, node in given.items() if (found := _as_exponential(matrices, call, node))]


def find(program: Program) -> list[ast.Call]:
    """Return the first exponential of 15 generators; the others change with it."""
    return [found.gate for found in _exponentials(dataflow_of(program))[:1]]


def _native(patch: Patch, found: Exponential) -> str:
    code, angles = patch.source.code, patch.source.code(found.angles)
    angles += "[:15]" if found.takes_more and not angles.endswith("+ 15]") else ""
    if found.factor != 1:
        angles = f"{found.factor} * {patch.module('tensorcircuit')}.num_to_tensor({angles})"
    return f"{circuit_of(found.gate)}.su4({', '.join(map(code, found.gate.args))}, theta={angles})"


def rewrite(first: ast.Call, evidence: Evidence) -> list[Proposal]:
    ran = [x for x in _exponentials(evidence.dataflow) if ran_on(evidence, [x.gate], "Circuit", "DMCircuit2")]
    exact = [found for found in ran if found.factor]
    if ran and not exact:
        raise Declined("su4 is exp(-i sum of angle times IX, IY, IZ, XI, ..., ZZ), and this matrix differs from it")
    if not exact:
        return []
    check_classes(evidence.dataflow, [found.gate for found in exact], "Circuit", "DMCircuit")
    check_gates_unread(evidence)
    patch, comment = Patch(evidence.program, first), "# The exponential of the 15 Pauli generators is a native gate."
    for found in exact:
        text = (f"{comment}\n" if found is exact[0] else "") + _native(patch, found)
        patch.replace_statements([*found.before, found.gate], text)
    cost, fraction = cost_of_circuits(evidence, [facts for found in exact if (facts := evidence.call(found.gate))])
    # One such gate takes as long to stage as dozens of fixed ones.
    saving = cost.times(0.6 * min(1.0, 4 * fraction), 0.2 * fraction)
    return [Proposal.of(patch, first, "the exponentials become su4 gates", comment, saving)]


RULE = Rule(
    name="su4",
    summary="Use `su4` in place of an exponential of the 15 Pauli generators.",
    tradeoff="Each gate still compiles an `expm` of its own, until `merge_gates` builds them as one batch.",
    find=find,
    rewrite=rewrite,
    oldest_tensorcircuit="1.5",
    needs_jax=False,
    followers=("merge_gates",),
)
