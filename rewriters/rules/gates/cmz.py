"""A multi-controlled Z that is spelled out becomes `cmz`, and a dense diagonal matrix becomes `diagonal`.

H, Toffoli, H and its wider forms with `multicontrol` are one `cmz`. On n qubits, a matrix from `diag`, or from `eye`
with changed diagonal entries, has 4^n entries, and a diagonal gate has 2^n. `cmz` is a chain of tensors, and for many
wide ones the default path is poor, so the variant `diagonal` writes those as diagonal gates too. TensorCircuit
contracts both through cotengra, which the script then needs.

Proved from the source: the gate has this form whatever the script's arguments, and no code changes its matrix in
place. The circuit is always a plain `Circuit`, the back end is always the same, and nothing in the script counts,
draws, exports or inverts its gates.

Checked when the script runs: the variant `diagonal` writes out a diagonal of at most 20 qubits, and takes `cmz` for
a wider gate.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...analysis.constant_evaluation import PAULIS, Matrices, building
from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.gate_calls import (
    FEWEST_DENSE_QUBITS,
    check_classes,
    check_gates_unread,
    circuit_of,
    cost_of_circuits,
    gate_of,
    gate_width,
    matrix_of,
    qubits_of,
    ran_on,
    shape_in,
)
from ...analysis.program import Program, is_call_of, last_name, walk
from ...editing.patch import Patch
from ...profile_view import Evidence
from ...rule import Proposal, Rule

# The widths at which a cmz is better written as its diagonal: a long chain, and still a small vector.
DIAGONAL_WIDTHS = range(5, 21)
_COPIES = ("array", "asarray", "convert_to_tensor", "array_to_tensor", "cast", "expm")


@dataclass(frozen=True)
class DiagonalGate:
    gate: ast.Call
    replaced: list[ast.Call]
    diagonal: ast.expr | None = None  # the matrix, unless the gate is a cmz


def _controlled(matrices: Matrices, call: ast.Call) -> str:
    """Return the Pauli letter that a gate applies to its last qubit if all the others are 1."""
    name, options = gate_of(matrices.program, call), {x.arg: x.value for x in call.keywords}
    if name in ("toffoli", "ccx", "ccnot") and not options:
        return "x"
    if name != "multicontrol" or set(options) != {"ctrl", "unitary"}:
        return ""
    match options["ctrl"]:
        case ast.BinOp(ast.List([one]), ast.Mult()) | ast.ListComp(one):
            controls = [matrices.value(one)]
        case other:
            controls = matrices.value(other)
    if not isinstance(controls, list | tuple) or not all(isinstance(x, int) and x == 1 for x in controls):
        return ""
    return next((x for x in "xz" if np.array_equal(matrices.matrix(options["unitary"]), PAULIS[x])), "")


def _target(call: ast.Call) -> str:
    match call.args[-1]:
        case ast.Starred(ast.Call(ast.Name("range"), [stop] | [_, stop])):
            return ast.unparse(ast.BinOp(stop, ast.Sub(), ast.Constant(1)))
        case ast.Starred(qubits):
            return f"{ast.unparse(qubits)}[-1]"
    return qubits_of(call)[-1]


def _between_hadamards(program: Program, call: ast.Call) -> list[ast.Call]:
    block = program.block_of(program.statement_of(call))
    at = block.index(program.statement_of(call))
    three = [x.value for x in block[max(0, at - 1) : at + 2] if isinstance(x, ast.Expr)]
    gates = [x for x in three if isinstance(x, ast.Call) and circuit_of(x) == circuit_of(call)]
    is_pure = all(is_call_of(x, "range", "len") for x in walk(call.args, ast.Call))
    outer = [(gate_of(program, x), qubits_of(x)) for x in gates[::2]]
    return gates if is_pure and len(gates) == 3 and outer == [("h", [_target(call)])] * 2 else []


def _is_diagonal(dataflow: Dataflow, node: ast.AST, depth: int = 8) -> bool:
    """Return whether a matrix is diagonal by construction, whatever its size and entries."""
    match node if depth else None:
        case ast.BinOp(left, op, right):
            sides = [_is_diagonal(dataflow, x, depth - 1) for x in (left, right)]
            return any(sides) if isinstance(op, ast.Mult) else all(sides) and isinstance(op, ast.Add | ast.Sub)
        case ast.Call(function, [first, *others], options) if last_name(function) not in dataflow.program.functions:
            if last_name(function) in _COPIES:
                return _is_diagonal(dataflow, first, depth - 1)
            if last_name(function) == "kron":
                return all(_is_diagonal(dataflow, x, depth - 1) for x in (first, *others))
            is_plain = not others and all(x.arg == "dtype" for x in options)
            # Of a matrix, `diag` gives a vector.
            is_inner = is_call_of(first, "diag") or _is_diagonal(dataflow, first, depth - 1)
            return is_plain and last_name(function) in ("eye", "identity", "diag", "diagflat") and not is_inner
        case ast.Call(ast.Name(name)):
            bound = dataflow.bindings.get(dataflow.resolve(name, node), [])
            is_plain = len(bound) == 1 and isinstance(bound[0], ast.FunctionDef) and not bound[0].decorator_list
            results = walk(bound, ast.Return) if is_plain else []
            return bool(results) and all(_is_diagonal(dataflow, x.value or x, depth - 1) for x in results)
        case ast.Name() as use if steps := building(dataflow, use):
            start, *changes = steps
            stores = [x for x in walk(changes, ast.expr) if isinstance(x, ast.Name) and x.id == use.id]
            is_start = isinstance(start, ast.Assign) and all(isinstance(x, ast.Name) for x in start.targets)
            on_diagonal = all(_diagonal_index(dataflow.program.parents[x]) for x in stores)
            return is_start and on_diagonal and _is_diagonal(dataflow, getattr(start, "value", start), depth - 1)
    return False


def _diagonal_index(node: ast.AST) -> str:
    """Return `k` for `m[k, k]`."""
    match node:
        case ast.Subscript(_, ast.Tuple([row, column])) if not walk(row, ast.Slice) and not walk(row, ast.Call):
            return ast.unparse(row) if ast.unparse(row) == ast.unparse(column) else ""
    return ""


def _diagonal_gates(dataflow: Dataflow) -> list[DiagonalGate]:
    program, matrices, diagonals = dataflow.program, Matrices(dataflow), list[DiagonalGate]()
    for call in (x for x in program.own(ast.Call) if gate_of(program, x)):
        letter, matrix = _controlled(matrices, call), matrix_of(program, call)
        gates = [call] if letter == "z" else _between_hadamards(program, call) if letter else []
        if gates and not (diagonals and gates[0] in diagonals[-1].replaced):
            diagonals.append(DiagonalGate(call, gates))
        is_wide = len(call.args) > 2 or any(isinstance(x, ast.Starred) for x in call.args)
        if matrix and is_wide and _is_diagonal(dataflow, matrix):
            diagonals.append(DiagonalGate(call, [call], matrix))
    return diagonals


def find(program: Program) -> list[ast.Call]:
    """Return the first diagonal gate that is spelled out; the others change with it."""
    return [found.gate for found in _diagonal_gates(dataflow_of(program))[:1]]


def _native(patch: Patch, found: DiagonalGate, as_diagonal: bool) -> str:
    code, circuit = patch.source.code, circuit_of(found.gate)
    qubits = ", ".join(map(code, found.gate.args))
    if found.diagonal is None and as_diagonal:
        name, numpy = patch.fresh("flipped"), patch.module("numpy")
        signs = f"{numpy}.append({numpy}.ones(2 ** len({name}) - 1), -1)"
        short = patch.function(
            f"if len({name}) < {DIAGONAL_WIDTHS.stop}:", f"{circuit}.diagonal(*{name}, diag={signs})"
        )
        return "\n".join([f"{name} = [{qubits}]", short, patch.function("else:", f"{circuit}.cmz(*{name})")])
    if found.diagonal is None:
        return f"{circuit}.cmz({qubits})"
    if isinstance(found.diagonal, ast.Call) and is_call_of(found.diagonal, "diag", "diagflat"):
        return f"{circuit}.diagonal({qubits}, diag={code(found.diagonal.args[0])})"
    matrix = f"({code(found.diagonal)})" if isinstance(found.diagonal, ast.BinOp) else code(found.diagonal)
    return f"{circuit}.diagonal({qubits}, diag={matrix}.diagonal())"


def _is_as_read(evidence: Evidence, found: DiagonalGate) -> bool:
    """Return whether the profile saw single qubits rather than ranges, and a matrix with two axes."""
    facts = evidence.call(found.gate)
    if not facts or not ran_on(evidence, [found.gate], "Circuit"):
        return False
    matrix = facts.arguments["unitary"].kind if matrix_of(evidence.program, found.gate) else None
    return facts.arguments["0"].kind.name == "int" and (matrix is None or len(shape_in(matrix) or []) == 2)


def rewrite(first: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    diagonals = [found for found in _diagonal_gates(evidence.dataflow) if _is_as_read(evidence, found)]
    if not diagonals or evidence.record.circuits.backend not in ("jax", "numpy"):
        return
    evidence.check_backend()
    check_classes(evidence.dataflow, [found.gate for found in diagonals], "Circuit")
    check_gates_unread(evidence, ["enable_lightcone"])
    calls = [facts for found in diagonals for gate in found.replaced if (facts := evidence.call(gate))]
    cost, fraction = cost_of_circuits(evidence, calls)
    is_dense = any(found.diagonal and gate_width(evidence, found.gate) >= FEWEST_DENSE_QUBITS for found in diagonals)
    long = [found for found in diagonals if not found.diagonal and gate_width(evidence, found.gate) in DIAGONAL_WIDTHS]
    saving = cost.times(0.5, 0.8, 0.7) if is_dense or long else cost.times(0.5 * fraction, 0.7 * fraction)
    comment = "# A diagonal gate is one factor for each amplitude, and needs no matrix."
    for variant in ["diagonal", ""] if long else [""]:
        patch = Patch(evidence.program, first)
        for found in diagonals:
            text = _native(patch, found, bool(variant) and found in long)
            patch.replace_statements(found.replaced, (f"{comment}\n" if found is diagonals[0] else "") + text)
        yield Proposal.of(patch, first, "the diagonal gates are applied as such", comment, saving, variant)
        saving = cost.times(0.5 * fraction, 0.7 * fraction)


RULE = Rule(
    name="cmz",
    summary="Use `cmz` and `diagonal` in place of their decompositions and dense matrices.",
    tradeoff="The script then needs cotengra, and one-qubit gates are no longer merged before the path search.",
    find=find,
    rewrite=rewrite,
    oldest_tensorcircuit="1.6",
    variants=("diagonal",),
    needs_jax=False,
)
