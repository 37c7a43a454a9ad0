"""A brick wall of general two-qubit gates, each the exponential of its Pauli generators, prepares a W state."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

paulis = [np.eye(2), np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])]
generators = [np.kron(a, b) for a in paulis for b in paulis][1:]
n, bonds = 4, [(1, 2), (0, 1), (2, 3)]
target = np.eye(2**n)[2 ** np.arange(n)].sum(axis=0) / np.sqrt(n)


def two_qubit_gate(angles):
    return K.expm(-1j * sum(angles[k] * generators[k] for k in range(15)))


def infidelity(weights):
    c = tc.Circuit(n)
    for k, (a, b) in enumerate(bonds):
        c.any(a, b, unitary=two_qubit_gate(weights[k]))
    return 1 - K.abs(target @ c.state()) ** 2


loss_and_gradient = K.jit(K.value_and_grad(infidelity))
weights = np.random.default_rng(0).normal(0, 0.3, (len(bonds), 15))
for step in range(61):
    loss, gradient = loss_and_gradient(weights)
    weights = weights - 0.03 * np.array(gradient)
    if step % 20 == 0:
        print(f"step {step}: infidelity {loss:.8f}")
