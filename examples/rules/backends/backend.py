"""The QAOA energy landscape of a ring with random couplings, on the default back end."""

import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")
n = 6
couplings = np.random.default_rng(3).uniform(0.5, 1.5, n)


def energy(gamma, beta):
    c = tc.Circuit(n)
    c.h(range(n))
    for i in range(n):
        c.rzz(i, (i + 1) % n, theta=gamma * couplings[i])
    for i in range(n):
        c.rx(i, theta=2 * beta)
    bonds = [c.expectation_ps(z=[i, (i + 1) % n]) for i in range(n)]
    return float(np.real(np.dot(couplings, bonds)))


angles = np.linspace(0.0, np.pi / 2, 20)
landscape = np.zeros((len(angles), len(angles)))
for row, gamma in enumerate(angles):
    for column, beta in enumerate(angles):
        landscape[row, column] = energy(gamma, beta)

print(f"lowest energy {landscape.min():.8f}, spread {landscape.std():.8f}")
