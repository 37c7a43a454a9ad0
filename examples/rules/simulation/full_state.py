"""The correlation of the two middle spins of a shallow brickwork circuit, as the coupling grows."""

import numpy as np
import tensorcircuit as tc

tc.set_backend("numpy")
tc.set_dtype("complex128")

n = 22


def correlation(coupling):
    c = tc.Circuit(n)
    for q in range(n):
        c.ry(q, theta=0.4 + 0.02 * q)
    for start in (0, 1, 0):
        for q in range(start, n - 1, 2):
            c.rxx(q, q + 1, theta=coupling)
    return c.expectation_ps(z=[n // 2 - 1, n // 2]).real


for coupling in np.linspace(0.1, 1.2, 16):
    print(f"coupling {coupling:.3f}  <ZZ> = {correlation(coupling):.8f}")
