"""Several states of two qubits are pushed as far apart as they can be."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")
count, steps = 16, 100


def state(angles):
    c = tc.Circuit(2)
    c.ry(0, theta=angles[0])
    c.rx(1, theta=angles[1])
    c.rzz(0, 1, theta=angles[2])
    return c.state()


def frame_potential(angles):
    states, total = K.vmap(state)(angles), 0.0
    for a in range(count):
        for b in range(a):
            total += K.abs(K.sum(K.conj(states[a]) * states[b])) ** 4
    return total


slope = K.jit(K.value_and_grad(frame_potential))
angles = K.convert_to_tensor(np.random.default_rng(0).normal(size=(count, 3)))
for _ in range(steps):
    potential, gradient = slope(angles)
    angles = angles - 0.05 * gradient
print(f"frame potential {potential:.6f}")
