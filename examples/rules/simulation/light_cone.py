"""Spin correlations in the middle of a long Ising chain, two kicks after a quench, for several fields."""

import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")
n, kicks = 20, 2


def kicked(field):
    c = tc.Circuit(n)
    c.h(range(n))
    for _ in range(kicks):
        for i in range(n - 1):
            c.rzz(i, i + 1, theta=0.7)
        for i in range(n):
            c.rx(i, theta=field)
    return c


for field in np.linspace(0.2, 1.2, 21):
    c = kicked(field)
    x = c.expectation_ps(x=[n // 2]).real
    zz = c.expectation_ps(z=[n // 2, n // 2 + 1]).real
    print(f"field {field:.2f}  <X> = {x:.6f}  <ZZ> = {zz:.6f}")
