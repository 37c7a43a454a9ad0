"""Mean-field energy of a spin glass from a table of all its configurations. The rule applies with JAX 0.10."""

import jax
import jax.numpy as jnp
import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

N = 17
couplings = np.random.default_rng(5).normal(size=(4, N))
spins = jnp.asarray(1.0 - 2 * (np.arange(2**N)[:, None] >> np.arange(N) & 1))


@jax.jit
def energy(angle):
    c = tc.Circuit(N)
    for site in range(N):
        c.ry(site, theta=angle)
    levels = sum(jnp.sum(couplings[k] * spins * jnp.roll(spins, k + 1, axis=1), axis=1) for k in range(4))
    return c.probability() @ levels


for angle in np.linspace(0.2, 1.4, 4):
    print(f"{angle:.1f}: {energy(angle):.8f}")
