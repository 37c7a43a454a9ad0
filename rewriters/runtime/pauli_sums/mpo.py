"""Measures a sum of Pauli terms as a matrix product operator, without the full state."""

import itertools
import numbers
from typing import Any

import numpy as np
import tensorcircuit as tc

from .pauli_sum import PauliSum, is_complex, measured

_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
# A bond carries the letters so far of each string that is still open, or that a string has ended.
_ENDED = None


def _tensors(strings: Any, weights: Any, n: int) -> list[Any]:
    """Return the tensors, by left bond, right bond, output and input. A string is weighted at its last letter."""
    backend, tensors = tc.backend, []
    ends = [max((site for site, letter in enumerate(string) if letter), default=0) for string in strings]
    left: list[Any] = [()]
    for site in range(n):
        right: list[Any] = [
            _ENDED,
            *dict.fromkeys(x[: site + 1] for x, end in zip(strings, ends, strict=True) if end > site),
        ]
        tensor, others = np.zeros((len(left), len(right), 2, 2), tc.dtypestr), []
        tensor[0, 0] = _PAULIS[0] * (left[0] is _ENDED)
        for column, letters in enumerate(right[1:], start=1):
            tensor[left.index(letters[:-1]), column] = _PAULIS[letters[-1]]
        for string, weight, end in zip(strings, weights, ends, strict=True):
            if end == site:
                closing = np.zeros_like(tensor)
                closing[left.index(string[:site]), 0] = _PAULIS[string[site]]
                if isinstance(weight, numbers.Number):
                    tensor += weight * closing
                else:
                    others.append(tc.array_to_tensor(weight) * tc.array_to_tensor(closing))
        tensors.append(sum(others, tc.array_to_tensor(tensor)))
        left = right
    tensors[0], tensors[-1] = backend.reshape(tensors[0], (-1, 2, 2)), backend.reshape(tensors[-1], (-1, 2, 2))
    return tensors


def _measure(circuit: Any, strings: Any, weights: Any) -> Any:
    nodes = [tc.gates.Gate(tensor) for tensor in _tensors(strings, weights, len(strings[0]))]
    for left, right in itertools.pairwise(nodes):
        left[-3] ^ right[0]
    operator = tc.quantum.QuOperator([node[-2] for node in nodes], [node[-1] for node in nodes])
    return tc.backend.cast(tc.templates.measurements.mpo_expectation(circuit, operator), tc.dtypestr)


def _at_once(circuit: Any, hamiltonian: PauliSum) -> Any:
    strings, weights = hamiltonian.table(circuit.circuit_param["nqubits"])
    value = _measure(circuit, strings, weights)
    if any(map(is_complex, weights)):  # mpo_expectation gives only the real part
        value += 1j * _measure(circuit, strings, [-1j * weight for weight in weights])
    return value


def mpo_expectation(circuit: Any, hamiltonian: Any) -> Any:
    """Return the expectation of a PauliSum, by one contraction."""
    return measured(circuit, hamiltonian, _at_once, needs_state=False)
