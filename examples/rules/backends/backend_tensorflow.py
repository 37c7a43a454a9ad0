"""VQE for a short Heisenberg chain, on TensorFlow with a Keras optimizer."""

import tensorcircuit as tc
import tensorflow as tf

K = tc.set_backend("tensorflow")
tc.set_dtype("complex128")
n, layers = 6, 2
hamiltonian = tc.quantum.heisenberg_hamiltonian(tc.templates.graphs.Line1D(n, pbc=False))


def energy(params):
    c = tc.Circuit(n)
    for layer in range(layers):
        for i in range(n):
            c.ry(i, theta=params[layer, i])
        for i in range(n - 1):
            c.cnot(i, i + 1)
    return K.real(tc.templates.measurements.operator_expectation(c, hamiltonian))


energy_and_gradient = K.value_and_grad(energy)
optimizer = K.optimizer(tf.keras.optimizers.Adam(0.05))
params = K.implicit_randn([layers, n], stddev=0.5)
for step in range(60):
    value, gradient = energy_and_gradient(params)
    params = optimizer.update(gradient, params)
    if step % 20 == 0:
        print(step, value)

print(f"energy {value.numpy():.8f}")
