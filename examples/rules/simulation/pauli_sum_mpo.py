"""The energy of a shallow ansatz for a transverse-field Ising chain of 44 spins, too wide for a state vector."""

import tensorcircuit as tc

K = tc.set_backend("numpy")
tc.set_dtype("complex128")

n, field = 44, 1.0


def energy(angle):
    c = tc.Circuit(n)
    c.h(range(n))
    for i in range(n - 1):
        c.rzz(i, i + 1, theta=angle)
    c.rx(range(n), theta=2 * angle)
    e = 0.0
    for i in range(n - 1):
        e -= c.expectation_ps(z=[i, i + 1], reuse=False)
    for i in range(n):
        e -= field * c.expectation_ps(x=[i], reuse=False)
    return K.real(e)


print(f"energy per spin: {energy(0.3) / n:.8f}")
