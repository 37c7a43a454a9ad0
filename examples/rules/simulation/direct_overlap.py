"""The fidelity of a shallow ansatz with its neighbour in parameter space, which gives the fidelity susceptibility."""

import numpy as np
import tensorcircuit as tc

tc.set_backend("numpy")
tc.set_dtype("complex128")

n, step = 23, 0.02


def ansatz(angle):
    c = tc.Circuit(n)
    for start in (0, 1):
        for q in range(n):
            c.ry(q, theta=angle * (1 + start))
        for q in range(start, n - 1, 2):
            c.cz(q, q + 1)
    return c.state()


for angle in np.linspace(0.1, 1.4, 12):
    here, there = ansatz(angle), ansatz(angle + step)
    fidelity = abs(np.vdot(here, there)) ** 2
    print(f"angle {angle:.3f}  susceptibility {-np.log(fidelity) / step**2:.6f}")
