"""How the gradient of a brick-wall circuit falls off from the measured qubit."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

sites, layers = 8, 4


def magnetisation(angles):
    c = tc.Circuit(sites)
    for layer in range(layers):
        for i in range(sites):
            c.ry(i, theta=angles[layer, 0, i])
            c.rz(i, theta=angles[layer, 1, i])
        for i in range(layer % 2, sites - 1, 2):
            c.cnot(i, i + 1)
    return K.real(c.expectation_ps(z=[0]))


gradient = K.jit(K.grad(magnetisation))
rng = np.random.default_rng(0)
samples = np.array([gradient(rng.uniform(0, 2 * np.pi, (layers, 2, sites))) for _ in range(50)])
print(np.round(samples.var(axis=0).mean(axis=(0, 1)), 5))
