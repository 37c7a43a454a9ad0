"""The magnetization of a short Floquet circuit, under a jit that runs only three times."""

import jax
import jax.numpy as jnp
import numpy as np
import tensorcircuit as tc

tc.set_backend("jax")
tc.set_dtype("complex128")
n, periods = 8, 6


@jax.jit
def magnetization(fields):
    c = tc.Circuit(n)
    for _ in range(periods):
        for i in range(n):
            c.rx(i, theta=0.9 * np.pi)
            c.rz(i, theta=fields[i])
        for i in range(n - 1):
            c.rzz(i, i + 1, theta=0.8)
    return jnp.array([c.expectation_ps(z=[i]).real for i in range(n)])


for fields in np.random.default_rng(5).uniform(-1, 1, (3, n)):
    print(np.round(magnetization(fields), 6))
