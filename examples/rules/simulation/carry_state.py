"""The staggered magnetization of a Neel state under Trotter steps of the Heisenberg chain."""

import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")
n, dt, steps = 10, 0.1, 24


def evolved(count):
    c = tc.Circuit(n)
    c.x(range(0, n, 2))
    for _ in range(count):
        for i in [*range(0, n - 1, 2), *range(1, n - 1, 2)]:
            c.rxx(i, i + 1, theta=dt)
            c.ryy(i, i + 1, theta=dt)
            c.rzz(i, i + 1, theta=dt)
    return c


for count in range(steps + 1):
    c = evolved(count)
    staggered = np.mean([(-1) ** i * c.expectation_ps(z=[i]).real for i in range(n)])
    print(f"t = {count * dt:.1f}  staggered magnetization {staggered:.6f}")
