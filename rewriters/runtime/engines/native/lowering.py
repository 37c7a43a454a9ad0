"""Turns a tape's operations into the few kinds of gates that the engine has, and merges neighbouring matrices.

From here on a qubit is named by its bit in an amplitude's index, so TensorCircuit's last qubit is bit 0.
"""

import enum
import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ... import library_versions
from ...circuit.gate_forms import FIXED, ROTATIONS, Form
from ...circuit.tape import Op, Structure

LONGEST_PRODUCT = 16  # as in cpp/coefficients.h

# The slots of a phase's or a rotation's angle, and their weights.
Summands = tuple[tuple[int, float], ...]


class Kind(enum.Enum):
    ROTATION_X = enum.auto()
    ROTATION_Y = enum.auto()
    PHASE = enum.auto()
    X = enum.auto()
    CNOT = enum.auto()
    SWAP = enum.auto()
    MATRIX = enum.auto()


@dataclass(eq=False)
class Gate:
    kind: Kind
    bits: tuple[int, ...]
    summands: Summands = ()  # of half a rotation's angle, or of the angle a of exp(i a Z...Z)
    ops: list[Op] = field(default_factory=list)  # that a matrix is the product of
    controls: tuple[tuple[int, int], ...] = ()
    keeps_parity: bool = False
    is_unitary: bool = True

    def __post_init__(self) -> None:
        own = mask_of(self.bits)
        self.touched = own | mask_of([bit for bit, _ in self.controls])
        # The qubits on which it is not diagonal. They must lie in the tile.
        self.targets = 0 if self.kind is Kind.PHASE else 1 << self.bits[1] if self.kind is Kind.CNOT else own
        # The qubits that must not be in the lanes.
        self.movers = 0 if self.kind is Kind.PHASE else own


def mask_of(bits: Sequence[int]) -> int:
    return sum(1 << bit for bit in bits)


_RX, _RY = (ROTATIONS[name][0][1] for name in ("rx", "ry"))
_KINDS = {
    _RX: Kind.ROTATION_X,
    _RY: Kind.ROTATION_Y,
    FIXED["x"]: Kind.X,
    FIXED["cnot"]: Kind.CNOT,
    FIXED["swap"]: Kind.SWAP,
}


def _needs_matrix(op: Op) -> bool:
    if op.form is None or op.controls:
        return True
    return op.form.phases is None and op.form not in _KINDS and op.form is not FIXED["h"]


def _keeps_parity(matrices: Any) -> bool:
    """Whether the matrices mix only basis states with the same parity."""
    parity = library_versions.parity(np.arange(matrices.shape[-1]))
    return not matrices[..., parity[:, None] != parity].any()


@functools.lru_cache(maxsize=4096)
def _form_keeps_parity(form: Form) -> bool:
    return _keeps_parity(form.parts)


@functools.lru_cache(maxsize=256)
def _generator_keeps_parity(generator: bytes) -> bool:
    return _keeps_parity(np.frombuffer(generator, complex).reshape(4, 4))


def _op_keeps_parity(op: Op, structure: Structure) -> bool:
    if op.exponential:
        return all(_generator_keeps_parity(generator) for _, generator in structure.exponents[op.slot])
    return op.form is not None and _form_keeps_parity(op.form)


def _merged(structure: Structure) -> list[list[Op]]:
    """Group the operations into products on one or two qubits, where at least one of them needs a matrix."""
    groups: list[list[Op]] = []
    history: dict[int, list[list[Op]]] = defaultdict(list)  # by qubit, the groups on it

    def qubits_of(group: list[Op]) -> set[int]:
        return {qubit for op in group for qubit in op.qubits}

    def can_merge(outer: list[Op], inner: list[Op]) -> bool:
        ops = outer + inner
        if len(ops) > LONGEST_PRODUCT or any(op.controls or len(op.qubits) > 2 for op in ops):
            return False
        if not (any(map(_needs_matrix, ops)) and qubits_of(inner) <= qubits_of(outer)):
            return False
        # A cheap gate is not worth filling in the zeros of a matrix that keeps the parity.
        is_sparse = len(qubits_of(outer)) == 2 and all(_op_keeps_parity(op, structure) for op in outer)
        return not is_sparse or any(map(_needs_matrix, inner)) or all(_op_keeps_parity(op, structure) for op in inner)

    def last_on(qubits: Sequence[int]) -> list[Op] | None:
        """Return the group that is the last on all of these qubits, if there is one."""
        lasts = [history[qubit][-1] if history[qubit] else None for qubit in qubits]
        return lasts[0] if all(last is lasts[0] for last in lasts) else None

    for op in structure.ops:
        last = last_on(op.qubits)
        if last and any(map(_needs_matrix, last)) and can_merge(last, [op]):
            last.append(op)
            continue
        group, has_grown = [op], _needs_matrix(op)
        while has_grown:
            has_grown = False
            for qubit in op.qubits:
                earlier = last_on([qubit])
                if earlier and last_on(list(qubits_of(earlier))) and can_merge(group, earlier):
                    for own in qubits_of(earlier):
                        history[own].pop()
                    group[:0], has_grown = earlier, True
                    earlier.clear()
        groups.append(group)
        for qubit in (*op.qubits, *(qubit for qubit, _ in op.controls)):
            history[qubit].append(group)
    return [group for group in groups if group]


def _simple_gates(op: Op, bits: tuple[int, ...]) -> Iterator[Gate]:
    assert op.form is not None
    if op.form is FIXED["h"]:  # Z, and then a quarter turn about Y
        yield from _simple_gates(Op(op.qubits, FIXED["z"]), bits)
        yield Gate(Kind.ROTATION_Y, bits, ((0, math.pi / 4),))
    elif op.form.phases is not None:
        for positions, weight in op.form.phases:
            yield Gate(Kind.PHASE, tuple(bits[position] for position in positions), ((op.slot, weight),))
    else:
        yield Gate(_KINDS[op.form], bits, ((op.slot, op.form.rate),))


def lowered(structure: Structure) -> list[Gate]:
    gates: list[Gate] = []
    last = structure.qubits - 1
    for group in _merged(structure):
        widest = max(group, key=lambda op: len(op.qubits))
        bits = tuple(last - qubit for qubit in widest.qubits)
        if len(group) == 1 and not _needs_matrix(widest):
            gates += _simple_gates(widest, bits)
            continue
        gate = Gate(Kind.MATRIX, bits, ops=group, controls=tuple((last - qubit, x) for qubit, x in widest.controls))
        gate.keeps_parity = len(bits) == 2 and all(_op_keeps_parity(op, structure) for op in group)
        gate.is_unitary = structure.unitary or all(op.form and op.form.unitary for op in group)
        gates.append(gate)
    return gates
