"""Three levels that are encoded in a pair of qubits become one site of a `QuditCircuit`.

The state shrinks from 4^n to 3^n amplitudes. That is exact if every gate is a matrix on whole pairs that never
reaches a pair's fourth level, which is checked from the source for any angles, and if only expectation values are
read. A state, a sample or a gate on one qubit of a pair is in terms of bits, and has to be ported by hand.

Proved from the source: the script has one circuit, and every gate and measurement of every branch is of this kind.
Indices and angles that the source leaves open are tried at random values.
"""

import ast
from typing import Any

import numpy as np

from ...analysis.constant_evaluation import Matrices, Scope
from ...analysis.dataflow import dataflow_of
from ...analysis.gate_calls import circuit_of, cost_of_circuits, gate_of, ran_on, shape_at
from ...analysis.library_model import MATRIX_GATES
from ...analysis.program import Program, is_call_of, walk
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import Evidence
from ...rule import Proposal, Rule

# Each draw of integers has even odds of exposing an index that is not always even.
DRAWS = 32
# A narrower state is so cheap that the time goes into Python.
FEWEST_QUBITS = 14
_GIVEN_A_MATRIX = MATRIX_GATES | {"exp", "exp1"}
_MATRIX_KEYS = ("unitary", "hermitian", "hamiltonian")


def _inputs(matrices: Matrices, node: ast.AST) -> list[ast.expr]:
    """Return the variables, entries, quotients and remainders of an expression that have no known value."""
    is_remainder = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod | ast.FloorDiv)
    if isinstance(node, ast.expr) and (is_remainder or isinstance(node, ast.Name | ast.Subscript | ast.Attribute)):
        return [node] if matrices.value(node) is None else []
    parts = [*node.args, *node.keywords] if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return [found for part in parts for found in _inputs(matrices, part)]


def _counts_evenly(matrices: Matrices, node: ast.expr) -> bool:
    """Return whether a name is the variable of a loop such as `range(0, n, 2)`."""
    loops = [x for x in matrices.program.loops_around(node) if isinstance(x, ast.For)]
    match next((x for x in loops if ast.unparse(x.target) == ast.unparse(node)), None):
        case ast.For(_, ast.Call(ast.Name("range"), [ast.Constant(0 | 2), _, ast.Constant(2 | 4)]), body):
            return matrices.dataflow.variable_of(node) not in matrices.dataflow.written_by(body)
    return False


def _are_pairs(matrices: Matrices, qubits: list[ast.expr]) -> bool:
    """Return whether some qubits are always 2i, 2i + 1, 2j, 2j + 1 and so on."""
    inputs, rng = [x for qubit in qubits for x in _inputs(matrices, qubit)], np.random.default_rng(0)
    steps = {ast.unparse(x): 1 + _counts_evenly(matrices, x) for x in inputs}
    for _ in range(DRAWS):
        given = {name: step * int(rng.integers(1000)) for name, step in steps.items()}
        values = [matrices.value(x, given) for x in qubits]
        if not all(isinstance(x, int) for x in values) or values[1::2] != [x | 1 for x in values[::2] if x % 2 == 0]:
            return False
    return bool(qubits) and len(qubits) % 2 == 0


def _matrix(gate: ast.Call) -> ast.expr | None:
    return next((x.value for x in gate.keywords if x.arg in _MATRIX_KEYS), None)


def _stays_low(matrices: Matrices, gate: ast.Call) -> bool:
    """Return whether a gate or its generator, at random angles, takes no lower level to a fourth one."""
    node, rng = _matrix(gate), np.random.default_rng(0)
    given: Scope = {ast.unparse(x): rng.uniform(5, 10) for x in _inputs(matrices, node)} if node else {}
    matrix: Any = matrices.matrix(node, given) if node else None
    if matrix is None or len(matrix) != 2 ** len(gate.args):
        return False
    low = (np.array(list(np.ndindex(*[4] * (len(gate.args) // 2)))) < 3).all(axis=1)
    return not matrix[~low][:, low].any()


def _gates(program: Program) -> list[ast.Call]:
    return [call for call in program.own(ast.Call) if gate_of(program, call)]


def _constructors(program: Program) -> list[ast.Call]:
    return [x for x in program.own(ast.Call) if program.qualified(x.func).endswith("Circuit")]


def find(program: Program) -> list[ast.Call]:
    """Return the circuit, if all gates on several qubits act on whole pairs and a matrix avoids the fourth levels."""
    matrices, wide = Matrices(dataflow_of(program)), [x for x in _gates(program) if len(x.args) > 1]
    is_encoded = all(_are_pairs(matrices, x.args) for x in wide) and any(_stays_low(matrices, x) for x in wide)
    return _constructors(program)[:1] if is_encoded else []


def _check_gate(evidence: Evidence, matrices: Matrices, gate: ast.Call) -> None:
    matrix, where = _matrix(gate), f"a QuditCircuit would be smaller, but the gate at line {gate.lineno}"
    if gate_of(evidence.program, gate) not in _GIVEN_A_MATRIX or not matrix or not _are_pairs(matrices, gate.args):
        raise Declined(f"{where} is no matrix on whole pairs of qubits")
    is_known = all(shape_at(evidence, gate, x) == [] for x in _inputs(matrices, matrix))
    if not (is_known and _stays_low(matrices, gate)) or any(x.arg in ("split", None) for x in gate.keywords):
        raise Declined(f"{where} may reach the fourth level")


def _observables(evidence: Evidence, matrices: Matrices, constructor: ast.Call) -> list[tuple[ast.expr, ast.List]]:
    """Return each measured operator with its qubits. Decline if anything else is done with the circuit."""
    program, dataflow, found = evidence.program, evidence.dataflow, []
    home = program.parents[constructor]
    is_plain = len(constructor.args) == 1 and not constructor.keywords and _constructors(program) == [constructor]
    if not (is_plain and isinstance(home, ast.Assign) and [type(x) for x in home.targets] == [ast.Name]):
        raise Declined("a QuditCircuit would be smaller, but the script has several circuits or an initial state")
    uses = [x for x in walk(program.tree, ast.Name) if dataflow.variable_of(x) == dataflow.variable_of(home.targets[0])]
    calls = [program.parents[program.parents[x]] for x in uses if x is not home.targets[0]]
    for call in [*calls, *_gates(program)]:
        if call in calls and isinstance(call, ast.Call) and gate_of(program, call):
            continue
        terms = call.args if isinstance(call, ast.Call) and circuit_of(call) and is_call_of(call, "expectation") else []
        pairs = [tuple(x.elts) for x in terms if isinstance(x, ast.Tuple | ast.List) and len(x.elts) == 2]
        whole = [(a, b) for a, b in pairs if isinstance(b, ast.List) and _are_pairs(matrices, b.elts)]
        if not terms or len(whole) < len(terms) or any(x.arg != "reuse" for x in getattr(call, "keywords", [])):
            line = program.statement_of(call).lineno if hasattr(call, "lineno") else constructor.lineno
            raise Declined(f"a QuditCircuit would be smaller, but line {line} may use the circuit in terms of qubits")
        found += whole
    return found


def _half(patch: Patch, node: ast.expr) -> str:
    match node:
        case ast.BinOp(ast.Constant(2), ast.Mult(), other) | ast.BinOp(other, ast.Mult(), ast.Constant(2)):
            return patch.source.code(other)
        case ast.Constant(int(number)):
            return str(number // 2)
    return f"{node.id} // 2" if isinstance(node, ast.Name) else f"({patch.source.code(node)}) // 2"


def rewrite(constructor: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, matrices, gates = evidence.program, Matrices(evidence.dataflow), _gates(evidence.program)
    width = evidence.record.circuits.qubits
    if not ran_on(evidence, gates, "Circuit") or width < FEWEST_QUBITS or width % 2:
        return []
    for gate in gates:
        _check_gate(evidence, matrices, gate)
    observables = _observables(evidence, matrices, constructor)
    patch, code = Patch(program, min(constructor, gates[0], key=lambda x: x.lineno)), program.source.code
    helper, tc = patch.inline("qutrit_block"), patch.module("tensorcircuit")
    comment = "# Each pair of qubits holds three levels, and becomes one qutrit."
    patch.insert_before(program.statement_of(constructor), comment)
    patch.replace(constructor, f"{tc}.QuditCircuit({_half(patch, constructor.args[0])}, dim=3)")
    for gate in gates:
        name, options = gate_of(program, gate), [x for x in gate.keywords if x.arg != "name"]
        matrix = (
            code(options[0].value) if name in MATRIX_GATES else f"{tc}.gates.{name}({', '.join(map(code, options))})"
        )
        sites = ", ".join(_half(patch, x) for x in gate.args[::2])
        patch.replace(gate, f"{circuit_of(gate)}.any({sites}, unitary={helper}({matrix}))")
    for operator, qubits in observables:
        patch.replace(operator, f"{helper}({code(operator)})")
        patch.replace(qubits, f"[{', '.join(_half(patch, x) for x in qubits.elts[::2])}]")
    cost, _ = cost_of_circuits(evidence, [facts for gate in gates if (facts := evidence.call(gate))])
    saved = 1 - 0.75 ** (width // 2)
    return [Proposal.of(patch, constructor, "the pairs of qubits become qutrits", comment, cost.times(0, saved, saved))]


RULE = Rule(
    name="qudits",
    summary="Hold three levels in a qutrit instead of a pair of qubits.",
    tradeoff="The matrices are still built for qubits, and then cut.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
)
