"""Measures a sum of Pauli terms without a matrix."""

from typing import Any

import tensorcircuit as tc

from .pauli_sum import PauliSum, measured


def by_product(circuit: Any, hamiltonian: PauliSum) -> Any:
    psi = circuit.state()
    product = tc.quantum.PauliStringSum2MVP(*hamiltonian.table(circuit.circuit_param["nqubits"]))
    return tc.backend.sum(tc.backend.conj(psi) * product(psi))


def mvp_expectation(circuit: Any, hamiltonian: Any) -> Any:
    """Return the expectation of a PauliSum, by one matrix-free product."""
    return measured(circuit, hamiltonian, by_product)
