"""The cut that one layer of QAOA reaches on a ring, over a scan of its angle."""

import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")
n, angles = 15, 60


def cut(k):
    return sum((k >> i ^ k >> (i + 1) % n) & 1 for i in range(n))


cuts = np.array([cut(k) for k in range(2**n)])
for gamma in np.linspace(0.1, 1.5, angles):
    psi = np.full(2**n, 2 ** (-n / 2), complex)
    for k in range(2**n):
        psi[k] *= np.exp(-1j * gamma * cuts[k])
    c = tc.Circuit(n, inputs=psi)
    for i in range(n):
        c.rx(i, theta=0.8)
    print(f"{gamma:.3f} {cuts @ np.abs(c.state()) ** 2:.6f}")
