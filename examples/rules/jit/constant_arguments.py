"""Overlap of a rotated product state with the ground state of an Ising chain with given fields."""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

N = 8
X, Z = np.array([[0.0, 1.0], [1.0, 0.0]]), np.diag([1.0, -1.0])


def embed(operators):
    return reduce(np.kron, [operators.get(site, np.eye(2)) for site in range(N)])


def infidelity(angles, fields):
    hamiltonian = -sum(embed({site: Z, site + 1: Z}) for site in range(N - 1))
    for site in range(N):
        hamiltonian = hamiltonian - fields[site] * embed({site: X})
    ground = jnp.linalg.eigh(hamiltonian)[1][:, 0]
    c = tc.Circuit(N)
    for site in range(N):
        c.ry(site, theta=angles[site])
    return 1 - jnp.abs(jnp.vdot(ground, c.state())) ** 2


gradient = jax.jit(jax.value_and_grad(infidelity))
angles, fields = np.full(N, 0.3), np.linspace(1.0, 2.0, N)
for step in range(400):
    value, slope = gradient(angles, fields)
    angles = angles - 0.2 * np.asarray(slope)
    if step % 100 == 99:
        print(f"step {step}: infidelity {value:.8f}")
