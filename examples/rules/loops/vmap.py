"""The disorder average of a correlation in a short chain."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

sites, realisations = 4, 60_000


@K.jit
def correlation(fields):
    c = tc.Circuit(sites)
    for i in range(sites):
        c.rx(i, theta=fields[i])
    for i in range(sites - 1):
        c.cnot(i, i + 1)
    return K.real(c.expectation_ps(z=[0, sites - 1]))


disorder = np.random.default_rng(0).normal(0, 0.5, (realisations, sites))
print(f"average correlation {np.mean([float(correlation(fields)) for fields in disorder]):.6f}")
