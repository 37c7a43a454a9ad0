"""Simulated annealing of a product state's angles, with a branch that JAX decides."""

import jax
import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")
n, moves = 4, 400


@K.jit
def energy(angles):
    c = tc.Circuit(n)
    for i in range(n):
        c.ry(i, theta=angles[i])
    return K.real(c.expectation_ps(z=[0, 1]) + c.expectation_ps(x=[2, 3]))


def move(angles, trial, slack):
    return jax.lax.cond(energy(trial) < energy(angles) + slack, lambda: trial, lambda: angles)


rng = np.random.default_rng(0)
angles = K.ones([n], dtype="float64")
for step in range(moves):
    angles = move(angles, angles + rng.normal(0, 0.2, n), rng.exponential() / (1 + step))
print(f"energy {energy(angles):.6f}")
