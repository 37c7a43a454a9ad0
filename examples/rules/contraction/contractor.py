"""The return amplitude of one layer of QAOA on random graphs, which are new in every run."""

import numpy as np
import tensorcircuit as tc

qubits, graphs = 124, 6
rng = np.random.default_rng()

for _ in range(graphs):
    circuit = tc.Circuit(qubits)
    circuit.h(range(qubits))
    for _ in range(3):
        for a, b in rng.permutation(qubits).reshape(-1, 2).tolist():
            circuit.rzz(a, b, theta=0.4)
    circuit.rx(range(qubits), theta=0.7)
    print(abs(circuit.amplitude("0" * qubits)) ** 2)
