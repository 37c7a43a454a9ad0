"""The energy of a long-range Ising chain along a line of product states with one entangling layer."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

sites = 12


@K.jit
def energy(theta):
    c = tc.Circuit(sites)
    for i in range(sites):
        c.ry(i, theta=theta)
    for i in range(sites - 1):
        c.cz(i, i + 1)
    total = 0.0
    for i in range(sites):
        total -= c.expectation_ps(x=[i])
        for j in range(i):
            total += c.expectation_ps(z=[j, i]) / (i - j) ** 1.5
    return K.real(total)


print(f"lowest energy {min(float(energy(theta)) for theta in np.linspace(0, np.pi, 1500)):.6f}")
