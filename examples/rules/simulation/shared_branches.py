"""How much of a W-like spin wave survives weak depolarizing noise, from quantum trajectories."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

n, noisy_sites, error, trajectories = 13, (3, 6, 9), 0.03, 5000


@K.jit
def last_spin(status):
    c = tc.Circuit(n)
    c.x(0)
    for q in range(n - 1):
        c.iswap(q, q + 1, theta=0.9)
        if q in noisy_sites:
            c.depolarizing(q + 1, px=error / 3, py=error / 3, pz=error / 3, status=status[q])
    return K.real(c.expectation_ps(z=[n - 1]))


draws = np.random.default_rng(7).random((trajectories, n))
values = [float(last_spin(status)) for status in draws]
print(f"<Z> at the far end: {np.mean(values):.6f} +- {np.std(values) / np.sqrt(trajectories):.6f}")
