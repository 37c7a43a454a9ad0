"""Magnetization of an Ising chain under a ramped field, by Trotter steps."""

import jax
import jax.numpy as jnp
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

N, DT, SUBSTEPS = 10, 0.05, 6


@jax.jit
def evolve(psi, t):
    c = tc.Circuit(N, inputs=psi)
    for substep in range(SUBSTEPS):
        for site in range(N - 1):
            c.rzz(site, site + 1, theta=2 * DT / SUBSTEPS)
        for site in range(N):
            c.rx(site, theta=2 * DT / SUBSTEPS * (t + substep * DT / SUBSTEPS))
    return c.state(), K.real(c.expectation_ps(z=[N // 2]))


psi, t = jnp.zeros(2**N).at[0].set(1.0), 0
for step in range(40):
    psi, magnetization = evolve(psi, t)
    t += DT
    if step % 10 == 9:
        print(f"t = {t:.2f}: {magnetization:.8f}")
