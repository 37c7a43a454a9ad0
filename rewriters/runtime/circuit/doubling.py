"""Turns a noisy circuit on n qubits into a circuit on 2 n qubits whose state is the density matrix.

Qubit q stands for the row index and qubit n + q for the column index. A gate U acts as U on the first and as its
conjugate on the second. A channel is one matrix on both: the sum of K x conj(K) over its Kraus operators.
"""

import functools
from collections import defaultdict

import numpy as np

from ..arrays import Array, library, take
from .gate_forms import Form
from .tape import Evolution, Op, Structure, Tape


@functools.lru_cache(maxsize=4096)
def _conjugate(form: Form) -> tuple[Form, bool]:
    """Return the form of the conjugate gate, and whether it takes the negated angle.

    It is the same form where that is possible, since engines know the usual ones by identity.
    """
    conjugate = form.parts.conj()
    if np.array_equal(conjugate, form.parts):
        return form, False
    if form.rate and np.array_equal(conjugate * np.array([1, 1, -1])[:, None, None], form.parts):
        return form, True
    phases = form.phases and tuple((qubits, -weight) for qubits, weight in form.phases)
    return Form(conjugate, form.rate, form.unitary, phases), False


def _mirrored(op: Op, tape: Tape) -> Op:
    """Return the operation on the column index. The conjugates follow the tape's numbers, and then those negated."""
    n = tape.qubits
    op = op._replace(qubits=tuple(n + q for q in op.qubits), controls=tuple((n + q, x) for q, x in op.controls))
    if op.exponential:
        return op._replace(slot=len(tape.exponents) + op.slot)
    if op.form is None:
        return op._replace(slot=tape.entries.size + op.slot)
    form, is_negated = _conjugate(op.form)
    return op._replace(form=form, slot=op.slot and op.slot + tape.angles.size * (2 if is_negated else 1))


def _superoperators(entries: Array, slots: list[int], operators: int, side: int) -> Array:
    kraus = take(entries, np.array(slots)[:, None, None, None] + np.arange(operators * side**2).reshape(-1, side, side))
    return (kraus[:, :, :, None, :, None] * kraus.conj()[:, :, None, :, None, :]).sum(axis=1).ravel()


def doubled(tape: Tape, angles: Array, entries: Array, start: Array | None) -> Evolution:
    alike = defaultdict(list)
    for at, channel in tape.channels.items():
        alike[channel.operators, 1 << len(channel.qubits)].append(at)
    pieces, slots = [entries, entries.conj()], dict[int, int]()
    for (operators, side), places in alike.items():
        first = sum(piece.size for piece in pieces)
        slots |= {at: first + row * side**4 for row, at in enumerate(places)}
        pieces.append(_superoperators(entries, [tape.channels[at].slot for at in places], operators, side))
    ops: list[Op] = []
    for at, op in enumerate(tape.ops):
        mirror = _mirrored(op, tape)
        ops += [Op(op.qubits + mirror.qubits, None, slots[at])] if at in slots else [op, mirror]
    conjugates = [
        tuple((tape.angles.size + slot, (-np.frombuffer(generator, complex).conj()).tobytes()) for slot, generator in x)
        for x in tape.exponents
    ]
    structure = Structure(2 * tape.qubits, tuple(ops), (*tape.exponents, *conjugates), tape.unitary)
    all_angles = library(angles).concatenate([angles, angles.conj(), -angles.conj()])
    return Evolution(structure, all_angles, library(entries).concatenate(pieces), start)
