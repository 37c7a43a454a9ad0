"""A script of a few seconds, on which noise and overhead weigh most."""

import tensorcircuit as tc

K = tc.set_backend("jax")


@K.jit
def magnetisation(theta):
    c = tc.Circuit(3)
    c.rx(range(3), theta=theta)
    c.cnot(0, 1)
    return K.real(c.expectation_ps(z=[1]))


print(sum(float(magnetisation(0.001 * step)) for step in range(5000)))
