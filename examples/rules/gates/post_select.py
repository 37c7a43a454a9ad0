"""A chain that loses its excitations through the last spin: the chance that a detector there has not yet clicked."""

import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")

n = 10
no_click = np.kron(np.eye(2 ** (n - 1)), np.array([[1, 0], [0, 0]]))

c = tc.Circuit(n)
c.x([0, 1])
psi = c.state()
for step in range(3, 49, 3):
    c = tc.Circuit(n, inputs=psi)
    for _ in range(3):
        for i in [*range(0, n - 1, 2), *range(1, n - 1, 2)]:
            c.iswap(i, i + 1, theta=0.4)
        c.any(*range(n), unitary=no_click)
    psi = c.state()
    print(f"step {step}: {np.vdot(psi, psi).real:.8f}")
