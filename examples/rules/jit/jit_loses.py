"""Echoes of a deep circuit at a few strengths of a kick. Too few calls to pay for compiling it."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

sites, layers = 8, 14


def echo(kick):
    c = tc.Circuit(sites)
    for layer in range(layers):
        for i in range(sites):
            c.rx(i, theta=kick * (1 + (i + layer) % 3))
        for i in range(sites - 1):
            c.rzz(i, i + 1, theta=kick + 0.1 * i)
    return K.abs(c.state()[0]) ** 2


print(np.round([float(echo(kick)) for kick in (0.05, 0.1, 0.15)], 5))
