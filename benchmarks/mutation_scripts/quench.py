"""A quench whose Hamiltonian is an argument, with the results in a text file."""

import numpy as np
import scipy.linalg
import tensorcircuit as tc

tc.set_dtype("complex128")
n = 3
strings = [[3, 3, 0], [0, 3, 3], [1, 0, 0], [0, 2, 0], [0, 0, 1]]
H = tc.quantum.PauliStringSum2Dense(strings, [1.0, 0.8, -0.5, 0.6, 0.3])


def magnetizations(H, t):
    c = tc.Circuit(n)
    for i in range(n):
        c.ry(i, theta=0.4 * (i + 1))
    c.any(*range(n), unitary=scipy.linalg.expm(-1j * t * H))
    return np.array([c.expectation_ps(z=[i]).real for i in range(n)])


times = np.linspace(0.2, 1.0, 3)
table = np.array([magnetizations(H, t) for t in times])
with open("quench.txt", "w") as file:
    for k in range(len(times)):
        file.write(f"{times[k]:.2f} {table[k, 0] - table[k, 1]:.6f} {table[k, 1] + table[k, 2]:.6f}\n")
