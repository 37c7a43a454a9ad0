"""Ramsey fringes of a GHZ state."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

qubits = 4


def parity(phase):
    c = tc.Circuit(qubits)
    c.h(0)
    for i in range(qubits - 1):
        c.cnot(i, i + 1)
    for i in range(qubits):
        c.rz(i, theta=phase)
    return K.real(c.expectation_ps(x=list(range(qubits))))


phases = np.linspace(0, np.pi, 400)
fringes = np.array([parity(phase) for phase in phases])
print(f"contrast {2 * np.mean(fringes * np.cos(qubits * phases)):.5f}")
