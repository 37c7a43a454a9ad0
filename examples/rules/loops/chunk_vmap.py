"""Many random starts of a short variational search, as one batch."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")
n, starts, steps = 11, 1024, 60


def energy(angles):
    c = tc.Circuit(n)
    for i in range(n):
        c.ry(i, theta=angles[0, i])
    for i in range(n - 1):
        c.rxx(i, i + 1, theta=angles[1, i])
    return K.real(c.expectation_ps(z=[0, n // 2]))


slopes = K.jit(K.vvag(energy))
angles = K.convert_to_tensor(np.random.default_rng(0).normal(size=(starts, 2, n)))
for _ in range(steps):
    energies, gradients = slopes(angles)
    angles = angles - 0.1 * gradients
print(f"mean energy {K.mean(energies):.6f}")
