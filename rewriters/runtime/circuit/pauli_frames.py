"""Moves Pauli errors past the CNOTs after them, so that a ladder of noisy CNOTs is still one permutation.

An error is a factor times X^a Z^b. A CNOT copies X from its control and Z from its target. So before
any other gate, a qubit gets one such matrix, whose a and b are parities of those of earlier errors.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array, library, padded, take
from .gate_forms import FIXED, ONE, X, Z
from .tape import Op

_MATRICES = np.array([ONE, Z, X, X @ Z]).reshape(4, 4)


class Frames(NamedTuple):
    """Errors are numbered from 1, so that 0 can fill a row."""

    ops: list[Op]
    x: list[list[int]]  # by matrix, the errors whose X it has
    z: list[list[int]]
    passed: list[list[int]]  # by error, those whose X its Z has to pass


def postponed(ops: Sequence[Op], errors: Sequence[tuple[int, int]], slot: int) -> Frames:
    """`errors` has the position of each one's operation, and its qubit. The matrices will stand from `slot` on."""
    numbers = {error: number for number, error in enumerate(errors, start=1)}
    frames = Frames([], [], [], [[] for _ in errors])
    x: dict[int, set[int]] = defaultdict(set)
    z: dict[int, set[int]] = defaultdict(set)

    def apply(qubits: Sequence[int]) -> None:
        for qubit in (qubit for qubit in qubits if x[qubit] or z[qubit]):
            frames.ops.append(Op((qubit,), None, slot + 4 * len(frames.x)))
            frames.x.append(sorted(x.pop(qubit)))
            frames.z.append(sorted(z.pop(qubit, ())))

    for at, op in enumerate(ops):
        if (at, op.qubits[0]) in numbers:
            for qubit in op.qubits:
                frames.passed[numbers[at, qubit] - 1] += sorted(x[qubit])
                x[qubit].add(numbers[at, qubit])
                z[qubit].add(numbers[at, qubit])
            continue
        if op.form is FIXED["cnot"] and not op.controls:
            control, target = op.qubits
            x[target] ^= x[control]
            z[control] ^= z[target]
        else:
            apply([*op.qubits, *(qubit for qubit, _ in op.controls)])
        frames.ops.append(op)
    apply(sorted({*x, *z}))
    return frames


def matrices(frames: Frames, letters: Array, factor: Array) -> Array:
    """`letters` has, by error, 0 to 3 for I, X, Y and Z; `factor` is the product of all their factors."""
    xp = library(letters)
    letters = xp.concatenate([xp.zeros(1, letters.dtype), letters])
    a, b = (letters ^ letters >> 1) & 1, letters >> 1

    def parities(bits: Array, rows: list[list[int]]) -> Array:
        return take(bits, padded(rows, "int32")).sum(axis=1) & 1

    factor = xp.where((b[1:] * parities(a, frames.passed)).sum() & 1, -factor, factor)
    found = take(xp.asarray(_MATRICES, factor.dtype), 2 * parities(a, frames.x) + parities(b, frames.z))
    return found * xp.where(np.arange(len(found))[:, None] == 0, factor, 1)
