"""A monitored circuit: each step turns the qubits and measures one weakly, and the outcomes are kept."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
qubits, steps = 8, 40
weak = [np.diag(np.sqrt([0.7, 0.3])), np.diag(np.sqrt([0.3, 0.7]))]


@K.jit
def trajectory(angles, draws):
    state, outcomes = tc.Circuit(qubits).state(), []
    for step in range(steps):
        c = tc.Circuit(qubits, inputs=state)
        for i in range(step % 2, qubits - 1, 2):
            c.rxx(i, i + 1, theta=angles[step, i])
        outcomes.append(c.general_kraus(weak, 3, status=draws[step]))
        state = c.state()
        state /= K.norm(state)
    return K.stack(outcomes), tc.quantum.entanglement_entropy(state, list(range(qubits // 2)))


rng = np.random.default_rng(3)
for _ in range(20):
    print(*trajectory(rng.uniform(0, np.pi, (steps, qubits)), rng.uniform(size=steps)))
