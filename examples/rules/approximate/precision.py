"""Magnetisation of a kicked Ising chain of 18 spins, in more digits than the plot needs."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

sites, kicks = 18, 150


@K.jit
def kick(state):
    c = tc.Circuit(sites, inputs=state)
    for i in range(sites - 1):
        c.rzz(i, i + 1, theta=0.9)
    for i in range(sites):
        c.rx(i, theta=0.3)
    return c.state(), K.real(c.expectation_ps(z=[sites // 2]))


state, history = tc.Circuit(sites).state(), []
for _ in range(kicks):
    state, magnetisation = kick(state)
    history.append(float(magnetisation))
print(f"late-time magnetisation {np.mean(history[kicks // 2 :]):.3f}")
