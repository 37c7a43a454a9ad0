"""The energy of an Ising ring after random sequences of gates, each jitted as it is drawn."""

import numpy as np
import tensorcircuit as tc

from tc_runtime import CompiledCircuit, gathered

K = tc.set_backend("jax")
n, gates, sequences = 6, 8, 150


def slope_for(sites):
    @gathered
    def energy(angles):
        c = CompiledCircuit(n)
        for k, q in enumerate(sites):
            c.ry(q, theta=angles[k])
            c.cnot(q, (q + 1) % n)
        return K.real(c.expectation_ps(z=[0, 1]) + c.expectation_ps(x=[2]))

    return K.jit(K.value_and_grad(energy))


rng = np.random.default_rng(0)
lowest = []
for _ in range(sequences):
    slope, angles = slope_for(rng.integers(n, size=gates).tolist()), np.full(gates, 0.3, np.float32)
    for _ in range(50):
        value, gradient = slope(angles)
        angles = angles - 0.2 * np.asarray(gradient)
    lowest.append(float(value))
print(f"mean of the lowest energies {np.mean(lowest):.4f}")
