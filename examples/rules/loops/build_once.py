"""Energy of a product-like ansatz in a transverse-field Ising chain, along a scan of its angle."""

from functools import reduce

import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")

N, FIELD = 9, 0.8
X, Z = np.array([[0.0, 1.0], [1.0, 0.0]]), np.diag([1.0, -1.0])


def embed(operators):
    return reduce(np.kron, [operators.get(site, np.eye(2)) for site in range(N)])


def energy(angle):
    hamiltonian = np.zeros((2**N, 2**N))
    for site in range(N):
        hamiltonian -= embed({site: Z, (site + 1) % N: Z}) + FIELD * embed({site: X})
    lowest = np.linalg.eigvalsh(hamiltonian)[0]
    c = tc.Circuit(N)
    for site in range(N):
        c.ry(site, theta=angle)
    psi = c.state()
    return np.vdot(psi, hamiltonian @ psi).real - lowest


angles = np.linspace(0, np.pi / 2, 50)
excess = [energy(angle) for angle in angles]
print(f"best angle {angles[np.argmin(excess)]:.4f}, {min(excess):.6f} above the ground state")
