"""Measures a sum of Pauli terms without a matrix."""

from typing import Any

import tensorcircuit as tc

from .pauli_terms import PauliSum


def expectation_of(circuit: Any, hamiltonian: Any) -> Any:
    """The expectation of a PauliSum, by one matrix-free product."""
    if not isinstance(hamiltonian, PauliSum):
        return hamiltonian
    psi = circuit.state()
    product = tc.quantum.PauliStringSum2MVP(*hamiltonian.table(circuit.circuit_param["nqubits"]))
    return hamiltonian.typed(tc.backend.sum(tc.backend.conj(psi) * product(psi)))
