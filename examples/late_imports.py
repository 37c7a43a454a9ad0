"""One point of a job array: so short that importing TensorCircuit takes most of its time."""

import sys

import tensorcircuit as tc

angle = float(sys.argv[1]) if sys.argv[1:] else 0.7
c = tc.Circuit(6)
for qubit in range(5):
    c.ry(qubit, theta=angle)
    c.cnot(qubit, qubit + 1)
print(f"ZZ = {c.expectation_ps(z=[0, 5]).real:.5f}")
