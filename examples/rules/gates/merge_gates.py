"""VQE for the transverse-field Ising chain, with Euler rotations between CNOT ladders."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

n, layers = 5, 3
strings = [[3 * (q in (i, i + 1)) for q in range(n)] for i in range(n - 1)] + np.eye(n, dtype=int).tolist()
hamiltonian = tc.quantum.PauliStringSum2Dense(strings, [-1.0] * len(strings), numpy=True)


def energy(angles):
    c = tc.Circuit(n)
    for layer in range(layers):
        for i in range(n):
            c.rx(i, theta=angles[layer, i, 0])
            c.rz(i, theta=angles[layer, i, 1])
            c.ry(i, theta=angles[layer, i, 2])
        for i in range(n - 1):
            c.cnot(i, i + 1)
    psi = c.state()
    return K.real(K.conj(psi) @ hamiltonian @ psi)


energy_and_gradient = K.jit(K.value_and_grad(energy))
angles = np.random.default_rng(0).normal(0, 0.3, (layers, n, 3))
for step in range(201):
    value, gradient = energy_and_gradient(angles)
    angles = angles - 0.05 * np.array(gradient)
    if step % 50 == 0:
        print(f"step {step}: energy {value:.8f}")
