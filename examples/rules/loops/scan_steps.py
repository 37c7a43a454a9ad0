"""Two coupled qubits under a slow chirped drive, followed in many small time steps."""

import jax
import jax.numpy as jnp
import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

STEPS, DT = 120_000, 5e-4


@jax.jit
def step(psi, t):
    c = tc.Circuit(2, inputs=psi)
    c.rz(0, theta=DT * (t - STEPS * DT / 2) / 4)
    c.rx(0, theta=DT)
    c.rzz(0, 1, theta=0.3 * DT)
    psi = c.state()
    return psi, jnp.sum(jnp.abs(psi[2:]) ** 2)


psi, excited = tc.Circuit(2).state(), []
for k in range(STEPS):
    psi, population = step(psi, k * DT)
    excited.append(float(population))
print(f"final population {excited[-1]:.8f}, mean {np.mean(excited):.8f}")
