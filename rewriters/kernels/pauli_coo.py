"""Measures a sum of Pauli terms with a sparse matrix."""

import functools
import numbers
from typing import Any

import tensorcircuit as tc

from .pauli_terms import PauliSum


@functools.lru_cache(maxsize=8)
def pauli_matrix(strings: Any, weights: Any, dtype: str) -> Any:
    """The sparse matrix of a sum of Pauli strings, built once for each dtype."""
    return tc.quantum.PauliStringSum2COO(strings, weights, numpy=True)


def expectation_of(circuit: Any, hamiltonian: Any) -> Any:
    """The expectation of a PauliSum, by one sparse product for the terms whose weights are constant."""
    if not isinstance(hamiltonian, PauliSum):
        return hamiltonian
    backend, psi = tc.backend, circuit.state()
    terms = list(zip(*hamiltonian.table(circuit.circuit_param["nqubits"]), strict=True))
    constant = [term for term in terms if isinstance(term[1], numbers.Number)]
    others = [term for term in terms if not isinstance(term[1], numbers.Number)]
    product = tc.quantum.PauliStringSum2MVP([string for string, _ in others], [weight for _, weight in others])(psi)
    if constant:
        matrix = backend.coo_sparse_matrix_from_numpy(pauli_matrix(*zip(*constant, strict=True), tc.dtypestr))
        product += backend.sparse_dense_matmul(matrix, psi[:, None])[:, 0]
    return hamiltonian.typed(backend.sum(backend.conj(psi) * product))
