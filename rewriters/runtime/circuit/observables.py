"""Turns the operators that a script measures into Pauli strings, which all engines take."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import tensorcircuit as tc

from ..arrays import Array, is_traced, untraced
from .gate_forms import ONE, X, Y, Z

# An operator with more terms, or on more qubits, is quicker as a matrix.
MOST_TERMS = 16
MOST_QUBITS = 3

PAULIS = {"": ONE, "x": X, "y": Y, "z": Z}

Factors = Sequence[tuple[Any, tuple[int, ...]]]  # operators, each with its qubits


class String(NamedTuple):
    """A Pauli string, as masks of an amplitude's index."""

    flips: int  # where it has X or Y
    signs: int  # where it has Y or Z

    @property
    def y_count(self) -> int:
        return (self.flips & self.signs).bit_count()


def string_of(letters: dict[int, str], qubits: int) -> String:
    x, y, z = (sum(1 << (qubits - 1 - qubit) for qubit in letters if letters[qubit] == letter) for letter in "xyz")
    return String(x | y, y | z)


def known_matrices(factors: Factors) -> Factors | None:
    """Return the operators as square NumPy arrays, or None if one is traced or has the wrong size."""
    matrices = []
    for operator, qubits in factors:
        matrix = untraced(operator.tensor if isinstance(operator, tc.gates.Gate) else operator)
        if not isinstance(matrix, np.ndarray | jax.Array) or is_traced(matrix) or matrix.size != 4 ** len(qubits):
            return None
        matrices.append((np.asarray(matrix).astype(tc.dtypestr).reshape(1 << len(qubits), -1), qubits))
    return matrices


@functools.lru_cache(maxsize=1024)
def _expansion(entries: bytes, qubits: int) -> list[tuple[complex, tuple[str, ...]]]:
    matrix, terms = np.frombuffer(entries, complex), []
    for letters in itertools.product(PAULIS, repeat=qubits):
        string = functools.reduce(np.kron, (PAULIS[letter] for letter in letters), np.eye(1))
        if weight := complex(np.vdot(string, matrix)) / 2**qubits:
            terms.append((weight, letters))
    return terms


def pauli_terms(factors: Factors) -> list[tuple[complex, dict[int, str]]]:
    """Expand a product of operators by their entries, never by their names. Return no terms if that does not pay."""
    matrices = known_matrices(factors) if all(len(qubits) <= MOST_QUBITS for _, qubits in factors) else None
    expansions = [_expansion(matrix.astype(complex).tobytes(), len(qubits)) for matrix, qubits in matrices or ()]
    if not expansions or math.prod(map(len, expansions)) > MOST_TERMS:
        return []
    qubits, terms = [qubit for _, own in factors for qubit in own], []
    for chosen in itertools.product(*expansions):
        letters = zip(qubits, (letter for _, own in chosen for letter in own), strict=True)
        terms.append((math.prod(weight for weight, _ in chosen), {qubit: x for qubit, x in letters if x}))
    return terms


def of_matrices(state: Array, matrices: Factors) -> Array:
    """Return the expectation of a product of known matrices on distinct qubits, in a state of NumPy's."""
    ket = state.reshape([2] * (state.size.bit_length() - 1))
    for matrix, qubits in matrices:
        front = np.moveaxis(ket, qubits, range(len(qubits)))
        ket = np.moveaxis((matrix @ front.reshape(len(matrix), -1)).reshape(ket.shape), range(len(qubits)), qubits)
    return np.asarray((state.conj() * ket.ravel()).sum())
