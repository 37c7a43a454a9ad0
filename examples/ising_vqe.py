"""Ground state of a transverse-field Ising chain, written the way that it first comes to mind."""

import numpy as np
import optax
import tensorcircuit as tc

K = tc.set_backend("jax")

sites, layers, field = 6, 4, 1.2


def energy(angles):
    c = tc.Circuit(sites)
    c.h(range(sites))
    for layer in range(layers):
        for i in range(sites - 1):
            c.rzz(i, i + 1, theta=angles[layer, 0, i])
        for i in range(sites):
            c.rx(i, theta=angles[layer, 1, i])
    bonds = sum(c.expectation_ps(z=[i, i + 1]) for i in range(sites - 1))
    spins = sum(c.expectation_ps(x=[i]) for i in range(sites))
    return K.real(-bonds - field * spins)


energy_and_gradient = K.jit(K.value_and_grad(energy))
angles = K.convert_to_tensor(np.random.default_rng(0).normal(0, 0.1, (layers, 2, sites)))
optimizer = K.optimizer(optax.adam(0.02))
for step in range(201):
    value, gradient = energy_and_gradient(angles)
    angles = optimizer.update(gradient, angles)
    if step % 50 == 0:
        print(f"step {step:3d}: energy {value:.5f}")
