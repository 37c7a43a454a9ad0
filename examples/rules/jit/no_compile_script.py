"""Entanglement across the middle of a random brickwork circuit, on JAX without jit."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")
n, layers = 10, 5
angles = np.random.default_rng(3).uniform(0, np.pi, (layers, n))

c = tc.Circuit(n)
for layer in range(layers):
    for i in range(n):
        c.ry(i, theta=angles[layer, i])
    for i in range(layer % 2, n - 1, 2):
        c.cz(i, i + 1)
    entropy = tc.quantum.entanglement_entropy(c.state(), n // 2)
    print(f"layer {layer + 1}  entropy {K.real(entropy):.6f}")
