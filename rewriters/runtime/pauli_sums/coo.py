"""Measures a sum of Pauli terms with a sparse matrix."""

import functools
import numbers
from typing import Any

import tensorcircuit as tc

from .mvp import by_product
from .pauli_sum import PauliSum, measured

# The matrix of more qubits takes more memory than the script may have.
MOST_QUBITS = 16


@functools.lru_cache(maxsize=8)
def pauli_matrix(strings: Any, weights: Any, dtype: str) -> Any:
    """Return the sparse matrix of a sum of Pauli strings, built once for each dtype."""
    with tc.runtime_backend("numpy"):  # or an older TensorCircuit would trace it under a jit
        return tc.quantum.PauliStringSum2COO(strings, weights, numpy=True)


def _at_once(circuit: Any, hamiltonian: PauliSum) -> Any:
    if circuit._nqubits > MOST_QUBITS:
        return by_product(circuit, hamiltonian)
    backend, psi = tc.backend, circuit.state()
    terms = list(zip(*hamiltonian.table(circuit.circuit_param["nqubits"]), strict=True))
    constant = [term for term in terms if isinstance(term[1], numbers.Number)]
    others = [term for term in terms if not isinstance(term[1], numbers.Number)]
    product = tc.quantum.PauliStringSum2MVP([string for string, _ in others], [weight for _, weight in others])(psi)
    if constant:
        matrix = backend.coo_sparse_matrix_from_numpy(pauli_matrix(*zip(*constant, strict=True), tc.dtypestr))
        product += backend.sparse_dense_matmul(matrix, psi[:, None])[:, 0]
    return backend.sum(backend.conj(psi) * product)


def coo_expectation(circuit: Any, hamiltonian: Any) -> Any:
    """Return the expectation of a PauliSum, by one sparse product for the terms whose weights are constant."""
    return measured(circuit, hamiltonian, _at_once)
