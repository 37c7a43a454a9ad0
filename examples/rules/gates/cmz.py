"""Grover search for the state with all bits set: the chance of finding it, after each number of rounds."""

import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")

n = 10
flip = np.eye(2**n)
flip[-1, -1] = -1

psi = np.full(2**n, 2 ** (-n / 2))
for rounds in range(3, 13, 3):
    c = tc.Circuit(n, inputs=psi)
    for _ in range(3):
        c.any(*range(n), unitary=flip)
        c.h(range(n))
        c.x(range(n))
        c.any(*range(n), unitary=flip)
        c.x(range(n))
        c.h(range(n))
    psi = c.state()
    print(f"{rounds} rounds: {abs(psi[-1]) ** 2:.8f}")
