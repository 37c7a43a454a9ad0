"""The gradient of a deep hardware-efficient circuit, as in a study of barren plateaus. It needs many gigabytes."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")

qubits, layers, samples = 20, 40, 2


def loss(angles):
    c = tc.Circuit(qubits)
    for layer in range(layers):
        for i in range(qubits):
            c.ry(i, theta=angles[layer, 0, i])
            c.rz(i, theta=angles[layer, 1, i])
        for i in range(qubits - 1):
            c.cz(i, i + 1)
    return K.real(c.expectation_ps(z=[0, 1]))


gradient = K.grad(loss)
rng = np.random.default_rng(0)
variances = [np.var(gradient(rng.uniform(0, 2 * np.pi, (layers, 2, qubits)))) for _ in range(samples)]
print(f"variance of the gradient: {np.mean(variances):.4e}")
