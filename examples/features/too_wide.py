"""One amplitude of a random fSim circuit on a grid. The default contraction order fits no machine's memory."""

import numpy as np
import tensorcircuit as tc

rows, columns, cycles = 7, 7, 10
qubits = rows * columns
rng = np.random.default_rng(11)
grid = np.arange(qubits).reshape(rows, columns)

circuit = tc.Circuit(qubits)
for cycle in range(cycles):
    for qubit in range(qubits):
        circuit.u(qubit, theta=rng.uniform(0, np.pi), phi=rng.uniform(0, 2 * np.pi), lbd=rng.uniform(0, 2 * np.pi))
    lines, shift = (grid.T if cycle % 2 else grid), cycle // 2 % 2
    for a, b in zip(lines[:, shift:-1:2].flat, lines[:, shift + 1 :: 2].flat, strict=True):
        circuit.iswap(int(a), int(b), theta=0.9)
        circuit.cphase(int(a), int(b), theta=np.pi / 6)

amplitude = complex(circuit.amplitude("01" * (qubits // 2) + "0" * (qubits % 2)))
print(f"{amplitude.real:.6e} {amplitude.imag:.6e}")
