"""Magnetization of a spin chain whose fields are the eigenvalues of a new random matrix in each step."""

import jax
import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

N, STEPS, BATH = 15, 700, 240


@jax.jit
def step(psi, fields):
    c = tc.Circuit(N, inputs=psi)
    for site in range(0, N, 3):
        c.rx(site, theta=0.01 * fields[site])
    c.rzz(0, 1, theta=0.1)
    return c.state(), K.real(c.expectation_ps(z=[0]))


rng = np.random.default_rng(2)
psi, history = tc.Circuit(N).state(), []
for _ in range(STEPS):
    bath = rng.normal(size=(BATH, BATH))
    fields = np.linalg.eigvalsh(bath + bath.T)[:: BATH // N] / np.sqrt(BATH)
    psi, magnetization = step(psi, fields)
    history.append(float(magnetization))
print(f"final magnetization {history[-1]:.8f}, mean {np.mean(history):.8f}")
