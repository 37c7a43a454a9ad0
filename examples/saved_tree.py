"""The cross-entropy of random bitstrings under a random circuit on a grid, one amplitude at a time."""

import numpy as np
import tensorcircuit as tc

rows, columns, layers = 6, 6, 12
qubits = rows * columns
rng = np.random.default_rng(7)
grid = np.arange(qubits).reshape(rows, columns)

circuit = tc.Circuit(qubits)
for layer in range(layers):
    for qubit in range(qubits):
        circuit.u(qubit, theta=rng.uniform(0, np.pi), phi=rng.uniform(0, 2 * np.pi), lbd=rng.uniform(0, 2 * np.pi))
    lines, shift = (grid.T if layer % 2 else grid), layer // 2 % 2
    for a, b in zip(lines[:, shift:-1:2].flat, lines[:, shift + 1 :: 2].flat, strict=True):
        circuit.cz(int(a), int(b))

bitstrings = rng.integers(0, 2, (40, qubits))
probabilities = [abs(circuit.amplitude(bits)) ** 2 for bits in bitstrings]
print("cross-entropy", -np.mean(np.log(probabilities)))
