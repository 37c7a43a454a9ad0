"""The return probability of a kicked Ising chain after two periods, against the strength of the kick."""

import numpy as np
import tensorcircuit as tc

tc.set_backend("numpy")
tc.set_dtype("complex128")

n = 23


def kicked(kick):
    c = tc.Circuit(n)
    for _ in range(2):
        for q in range(n):
            c.rx(q, theta=kick)
        for q in [*range(0, n - 1, 2), *range(1, n - 1, 2)]:
            c.rzz(q, q + 1, theta=0.7)
    return c


for kick in np.linspace(0.05, 0.4, 16):
    psi = kicked(kick).state()
    print(f"kick {kick:.3f}  return probability {abs(psi[0]) ** 2:.8f}")
