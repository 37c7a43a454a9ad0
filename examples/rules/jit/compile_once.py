"""The best product state of an Ising chain, for one field after another."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

sites = 5


def lowest_energy(field):
    @K.jit
    def energy(theta):
        c = tc.Circuit(sites)
        for i in range(sites):
            c.ry(i, theta=theta)
        bonds = sum(c.expectation_ps(z=[i, i + 1]) for i in range(sites - 1))
        return K.real(-bonds - field * sum(c.expectation_ps(x=[i]) for i in range(sites)))

    return min(float(energy(theta)) for theta in np.linspace(0, np.pi / 2, 40))


for field in np.linspace(0.2, 2.0, 10):
    print(f"field {field:.1f}: {lowest_energy(field):.6f}")
