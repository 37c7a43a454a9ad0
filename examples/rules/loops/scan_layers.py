"""The response of a kicked Ising chain to each of its kicks."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

sites, kicks = 5, 12


def magnetisation(strengths):
    c = tc.Circuit(sites)
    for kick in range(kicks):
        for i in range(sites - 1):
            c.rzz(i, i + 1, theta=0.7)
        for i in range(sites):
            c.rx(i, theta=strengths[kick, i])
    return K.real(c.expectation_ps(z=[sites // 2]))


response = K.jit(K.grad(magnetisation))(K.convert_to_tensor(np.full((kicks, sites), 0.4)))
print(np.round(response.sum(axis=1), 5))
