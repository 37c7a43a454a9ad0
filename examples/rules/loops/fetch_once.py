"""The spreading of one excitation along an XY chain, site by site."""

import jax
import jax.numpy as jnp
import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

N, STEPS = 8, 2500


@jax.jit
def step(psi):
    c = tc.Circuit(N, inputs=psi)
    for site in [*range(0, N - 1, 2), *range(1, N - 1, 2)]:
        c.iswap(site, site + 1, theta=0.02)
    psi = c.state()
    return psi, jnp.abs(psi[2 ** np.arange(N)[::-1]]) ** 2


start = tc.Circuit(N)
start.x(0)
psi, positions = start.state(), []
for _ in range(STEPS):
    psi, occupations = step(psi)
    positions.append(sum(site * float(occupations[site]) for site in range(N)))
print(f"mean position {np.mean(positions):.8f}, at the end {positions[-1]:.8f}")
