"""A kicked Ising chain that is run again for each kick strength, given on the command line."""

import sys

import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

n = 10


@K.jit
def magnetisation(kick):
    c = tc.Circuit(n)
    for period in range(8):
        for i in range(n):
            c.rx(i, theta=kick * (1 + 0.01 * (i + period)))
        for i in range(n - 1):
            c.rzz(i, i + 1, theta=0.8)
    return K.real(c.expectation_ps(z=[n // 2]))


print(magnetisation(float(sys.argv[1]) if sys.argv[1:] else 0.3))
