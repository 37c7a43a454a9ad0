"""An Ising chain under a periodic drive, integrated by SciPy: the magnetization after each period."""

from functools import reduce

import numpy as np
import tensorcircuit as tc
from scipy.integrate import solve_ivp

tc.set_dtype("complex128")

n, periods = 9, 4
X, Z = np.array([[0.0, 1.0], [1.0, 0.0]]), np.diag([1.0, -1.0])


def embed(operators):
    return reduce(np.kron, [operators.get(i, np.eye(2)) for i in range(n)])


drive = sum(embed({i: X}) for i in range(n))
coupling = sum(embed({i: Z, i + 1: Z}) for i in range(n - 1))


def field(t, psi):
    hamiltonian = coupling + np.pi * np.sin(np.pi * t) ** 2 * drive
    return -1j * hamiltonian @ psi


c = tc.Circuit(n)
c.ry(range(n), theta=0.3)
solution = solve_ivp(field, (0, periods), c.state(), t_eval=range(periods + 1), rtol=1e-8, atol=1e-10)
for t, psi in zip(solution.t, solution.y.T, strict=True):
    print(f"t = {t:.0f}: Z = {tc.Circuit(n, inputs=psi).expectation_ps(z=[n // 2]).real:.6f}")
