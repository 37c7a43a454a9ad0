"""Finds the gates of a unitary circuit that an observable can feel.

The observable is moved back through the circuit. For each qubit it is enough to know which of X, Y
and Z on that qubit it still commutes with. A gate cancels against its adjoint if, on each qubit that
the observable acts on, both commute with the same one: both are then block diagonal in one basis.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..gate_forms import Form, X, Y, Z, is_close
from ..tape import Op

# By qubit that an operator acts on, the Paulis there that it commutes with, as bits.
Axes = dict[int, int]

AXIS = {"x": 1, "y": 2, "z": 4}
_ALL = 7


def _commuting(matrices: Any, count: int) -> tuple[int, ...]:
    def commutes(pauli: Any, at: int) -> bool:
        wide = np.kron(np.kron(np.eye(1 << at), pauli), np.eye(matrices.shape[-1] >> (at + 1)))
        return is_close(wide @ matrices, matrices @ wide)

    paulis = {"x": X, "y": Y, "z": Z}
    return tuple(sum(AXIS[name] for name in paulis if commutes(paulis[name], at)) for at in range(count))


@functools.lru_cache(maxsize=4096)
def _of_form(form: Form, count: int) -> tuple[int, ...]:
    return _commuting(form.parts, count)


@functools.lru_cache(maxsize=256)
def _of_generators(generators: bytes, count: int) -> tuple[int, ...]:
    return _commuting(np.frombuffer(generators, complex).reshape(-1, 4, 4), count)


def axes_of(op: Op, exponents: Sequence[Any]) -> Axes:
    count = len(op.qubits)
    if op.exponential:
        axes = _of_generators(b"".join(generator for _, generator in exponents[op.slot]), count)
    else:
        axes = _of_form(op.form, count) if op.form else (0,) * count
    return dict(zip(op.qubits, axes, strict=True)) | {qubit: AXIS["z"] for qubit, _ in op.controls}


def cone_of(gates: Sequence[Axes], factors: Iterable[tuple[int, int]]) -> tuple[list[int], list[int]]:
    """Return the positions of the gates that operators with these qubits and axes feel, and those gates' qubits."""
    observable: Axes = {}
    for qubit, axes in factors:
        observable[qubit] = observable.get(qubit, _ALL) & axes
    kept = []
    for at in reversed(range(len(gates))):
        if any(not observable[qubit] & axes for qubit, axes in gates[at].items() if qubit in observable):
            kept.append(at)
            observable |= {qubit: observable.get(qubit, _ALL) & axes for qubit, axes in gates[at].items()}
    return kept[::-1], sorted(observable)
