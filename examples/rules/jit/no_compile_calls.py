"""A quick fit of two angles, and one read-out of the layered circuit that they define."""

import jax
import jax.numpy as jnp
import numpy as np
import tensorcircuit as tc

tc.set_backend("jax")
tc.set_dtype("complex128")
n, layers = 10, 4


def correlations(angles):
    c = tc.Circuit(n)
    for _ in range(layers):
        for i in range(n):
            c.ry(i, theta=angles[0])
        for i in range(n - 1):
            c.rzz(i, i + 1, theta=angles[1])
    return jnp.array([c.expectation_ps(z=[0, i]).real for i in range(1, n)])


slope = jax.jit(jax.grad(lambda x: jnp.sum((jnp.cos(x) - jnp.array([0.8, 0.6])) ** 2)))
angles = jnp.ones(2)
for _ in range(100):
    angles = angles - 0.5 * slope(angles)
print(np.round(correlations(angles), 6))
