"""Ground state of a Heisenberg ring. The job is jitted, its layers are scanned, and its Hamiltonian is sparse."""

import jax
import numpy as np
import optax
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

sites, layers, steps = 16, 8, 3000
hamiltonian = tc.quantum.heisenberg_hamiltonian(tc.templates.graphs.Line1D(sites))


def layer(state, angles):
    c = tc.Circuit(sites, inputs=state)
    for i in range(sites):
        c.rzz(i, (i + 1) % sites, theta=angles[0, i])
    for i in range(sites):
        c.ry(i, theta=angles[1, i])
    return c.state(), None


def energy(angles):
    state, _ = jax.lax.scan(layer, tc.Circuit(sites).state(), angles)
    return tc.templates.measurements.operator_expectation(tc.Circuit(sites, inputs=state), hamiltonian)


optimizer = optax.adam(0.01)


@jax.jit
def train(angles, memory):
    value, gradient = jax.value_and_grad(energy)(angles)
    update, memory = optimizer.update(gradient, memory)
    return optax.apply_updates(angles, update), memory, value


angles = K.convert_to_tensor(np.random.default_rng(0).normal(0, 0.3, (layers, 2, sites)))
memory = optimizer.init(angles)
for step in range(steps):
    angles, memory, value = train(angles, memory)
    if step % 100 == 0:
        print(f"step {step:4d}: energy per site {value / sites:.6f}")
print(f"final energy per site {value / sites:.6f}")
