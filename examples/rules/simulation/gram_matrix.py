"""The alignment of a fidelity kernel with the labels of random points."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")
n, points = 14, 130


def encoded(x):
    c = tc.Circuit(n)
    for i in range(n):
        c.ry(i, theta=x[i])
    for i in range(n - 1):
        c.rzz(i, i + 1, theta=x[i] * x[i + 1])
    return c.state()


@K.jit
def kernel(a, b):
    return K.abs(K.sum(K.conj(encoded(a)) * encoded(b))) ** 2


data = np.random.default_rng(0).normal(0, 0.4, (points, n))
gram = np.array([[float(kernel(a, b)) for b in data] for a in data])
labels = np.sign(data[:, 0])
print(f"alignment {labels @ gram @ labels / np.linalg.norm(gram) / points:.6f}")
