"""The mean cut of a ring in the shots of one round of QAOA."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("numpy")
tc.set_dtype("complex128")

n, shots = 6, 120

c = tc.Circuit(n)
for q in range(n):
    c.h(q)
for q in range(n):
    c.rzz(q, (q + 1) % n, theta=0.8)
for q in range(n):
    c.rx(q, theta=-0.8)

bits = c.sample(batch=shots, format="sample_bin")
print(f"mean cut {np.mean(np.sum(bits != np.roll(bits, 1, axis=1), axis=1)):.4f}")
