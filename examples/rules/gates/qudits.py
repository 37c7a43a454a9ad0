"""A quench of the spin-1 XX chain, with each spin held in two qubits: the magnetization after a few steps."""

import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")

spins = 11
raising = np.zeros((4, 4))
raising[0, 1] = raising[1, 2] = np.sqrt(2)
sx, sz = (raising + raising.T) / 2, np.diag([1.0, 0.0, -1.0, 0.0])
exchange = (np.kron(raising, raising.T) + np.kron(raising.T, raising)) / 2

for dt in (0.1, 0.2, 0.3):
    c = tc.Circuit(2 * spins)
    for i in range(spins):
        c.exp(2 * i, 2 * i + 1, theta=0.3 * i, unitary=sx)
    for _ in range(3):
        for first in (0, 1):
            for i in range(first, spins - 1, 2):
                c.exp(2 * i, 2 * i + 1, 2 * i + 2, 2 * i + 3, theta=dt, unitary=exchange)
    for i in range(spins):
        print(f"dt {dt}, spin {i}: {c.expectation((sz, [2 * i, 2 * i + 1])).real:.8f}")
