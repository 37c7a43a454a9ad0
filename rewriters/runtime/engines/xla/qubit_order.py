"""Turns steps into tables of one shape, so that a single compiled step can run them all.

The state is one real vector: all real parts, then all imaginary parts. For each step its index is
arranged with the qubits of that step's matrix on top. Where steps sweep along a chain, the others follow
in a cycle, so that the way to the next step is a transposition. Else they keep their usual order.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import Array, padded
from ...circuit.tape import Op
from .fuse import CNOT, SWAP, FusedStep

Order = tuple[int, ...]  # qubits, from the highest bit of the index to the lowest

# A transposition takes a fraction of the time of a gather. For fewer qubits, choosing costs more than that saves.
SWEEPS_FROM = 10
LEAST_FRACTION_OF_CYCLES = 0.5


class Moves(NamedTuple):
    """Holds, by step, all that does not depend on angles. A field is None if no step needs it."""

    onward: tuple[Array, ...]  # parts whose XOR gives, for each index of the next step, its index in this one
    back: tuple[Array, ...]  # the inverse
    cycles: Array | None  # whether `onward` only moves the matrix's qubits to the end
    has_phase: Array | None
    phase_masks: Array | None
    controls: Array | None  # the mask of the control bits, and their values


def _order(step: FusedStep, qubits: int, cyclic: bool) -> Order:
    chains = sorted(step.chains, key=lambda chain: -len(chain.qubits))
    top = [qubit for chain in chains for qubit in chain.qubits]
    return tuple(dict.fromkeys([*top, *range(top[-1] if cyclic and top else 0, qubits), *range(qubits)]))


def _permuting(step: FusedStep) -> tuple[Op, ...]:
    return tuple(op for op in step.before if op.form in (CNOT, SWAP))


def orders_of(steps: Sequence[FusedStep], qubits: int, width: int, may_sweep: bool) -> tuple[list[Order], Array | None]:
    """Return each step's order, and `Moves.cycles`. Cyclic orders slow the other moves down, so most must gain."""
    if may_sweep and qubits >= SWEEPS_FROM:
        orders = [_order(step, qubits, cyclic=True) for step in steps]
        moves = zip(itertools.pairwise(orders), steps[1:], strict=True)
        cycles = np.array([new == old[width:] + old[:width] and not _permuting(step) for (old, new), step in moves])
        if cycles.mean() >= LEAST_FRACTION_OF_CYCLES:
            return orders, cycles
    return [_order(step, qubits, cyclic=False) for step in steps], None


def _bits(order: Order) -> dict[int, int]:
    return {qubit: 1 << position for position, qubit in enumerate(reversed(order))}


def _undo(op: Op, values: dict[int, int]) -> None:
    """Each qubit's value is the parity of the index under a mask; give the masks before the gate."""
    if op.form is CNOT:
        values[op.qubits[1]] ^= values[op.qubits[0]]
    elif op.form is SWAP:
        values[op.qubits[0]], values[op.qubits[1]] = values[op.qubits[1]], values[op.qubits[0]]


@functools.lru_cache(maxsize=1024)
def _permutation(old: Order, ops: tuple[Op, ...], new: Order) -> tuple[Array, ...]:
    """The old index is linear in the bits of the new one, so three short tables give all of it."""
    values = _bits(new)
    for op in reversed(ops):
        _undo(op, values)
    columns = [sum(bit for qubit, bit in _bits(old).items() if values[qubit] >> at & 1) for at in range(len(new))]
    tables = []
    for part in np.array_split([*columns, 1 << len(new)], 3):
        table = np.zeros(1, "int32")
        for column in part.tolist():
            table = np.concatenate([table, table ^ column])
        tables.append(table)
    return tuple(reversed(tables))


def way_into(step: FusedStep, order: Order) -> tuple[Array, ...]:
    """Return the tables that take a state in the usual order through the permutation of a first step."""
    return _permutation(tuple(sorted(order)), _permuting(step), order)


def phase_terms(step: FusedStep, order: Order) -> dict[tuple[int, int], float]:
    """Return the weights, by the mask of a product of Z and the slot of its angle, after the step's permutation."""
    values = _bits(order)
    terms: dict[tuple[int, int], float] = defaultdict(float)
    for op in reversed(step.before):
        _undo(op, values)
        for positions, weight in (op.form and op.form.phases) or ():
            mask = 0
            for position in positions:
                mask ^= values[op.qubits[position]]
            terms[mask, op.slot] += weight
    return terms


def _control_bits(step: FusedStep, order: Order) -> tuple[int, int]:
    controls = step.chains[0].ops[0].controls if step.chains else ()
    bits = _bits(order) if controls else {}
    return sum(bits[qubit] for qubit, _ in controls), sum(bits[qubit] * value for qubit, value in controls)


def moves_of(
    steps: Sequence[FusedStep], orders: Sequence[Order], cycles: Array | None, masks: Sequence[Sequence[int]]
) -> Moves:
    """The last of the steps only permutes, into the usual order, and gets no row."""
    onward, back = [], []
    for old, step, new in zip(orders, steps[1:], orders[1:], strict=False):
        ops = _permuting(step)
        onward.append(_permutation(old, ops, new))
        back.append(_permutation(new, ops[::-1], old))
    controls = np.array([_control_bits(*pair) for pair in zip(steps[:-1], orders, strict=False)], "int32")
    has_phase = np.array([bool(row) for row in masks])
    return Moves(
        onward=tuple(map(np.array, zip(*onward, strict=True))),
        back=tuple(map(np.array, zip(*back, strict=True))),
        cycles=cycles,
        has_phase=has_phase if has_phase.any() and not has_phase.all() else None,
        phase_masks=padded(masks, "int32") if has_phase.any() else None,
        controls=controls if controls.any() else None,
    )
