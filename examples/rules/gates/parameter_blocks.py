"""L-BFGS finds the ground state of a transverse-field Ising chain, from one flat vector of angles."""

import numpy as np
import tensorcircuit as tc
from scipy.optimize import minimize

K = tc.set_backend("jax")
tc.set_dtype("complex128")

n, layers = 5, 3
strings = [[3 * (q in (i, i + 1)) for q in range(n)] for i in range(n - 1)] + np.eye(n, dtype=int).tolist()
hamiltonian = tc.quantum.PauliStringSum2Dense(strings, [-1.0] * len(strings), numpy=True)


def energy(x):
    c = tc.Circuit(n)
    k = 0
    for _ in range(layers):
        for i in range(n):
            c.ry(i, theta=x[k])
            c.rz(i, theta=x[k + 1])
            k += 2
        for i in range(n - 1):
            c.cnot(i, i + 1)
    psi = c.state()
    return K.real(K.conj(psi) @ hamiltonian @ psi)


energy_and_gradient = K.jit(K.value_and_grad(energy))
start = np.random.default_rng(0).normal(0, 0.3, 2 * n * layers)
result = minimize(energy_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 15})
print(f"energy {result.fun:.6f}")
