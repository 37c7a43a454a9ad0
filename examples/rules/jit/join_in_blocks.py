"""The mean magnetization of a qubit over random pulses, which are collected in a list."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
pulses = 2500


@K.jit
def magnetization(angle):
    c = tc.Circuit(2)
    c.rx(0, theta=angle)
    c.cnot(0, 1)
    return K.real(c.expectation_ps(z=[1]))


values = [magnetization(angle) for angle in np.random.default_rng(0).normal(size=pulses)]
print(f"mean {K.mean(K.stack(values)):.4f}")
