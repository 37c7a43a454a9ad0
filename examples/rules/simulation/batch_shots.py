"""The number of domain walls in single shots of a rotated cluster state."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("numpy")
tc.set_dtype("complex128")
K.set_random_state(11)

n, shots = 8, 60

c = tc.Circuit(n)
for q in range(n):
    c.ry(q, theta=0.9)
for q in range(n - 1):
    c.cz(q, q + 1)
for q in range(n):
    c.rx(q, theta=0.4)

walls, surprise = [], 0.0
for _ in range(shots):
    bits, probability = c.perfect_sampling()
    walls.append(int(np.sum(bits[1:] != bits[:-1])))
    surprise -= np.log(probability) / shots
print("shots by number of walls:", np.bincount(walls, minlength=n))
print(f"entropy of the outcomes: {surprise:.6f}")
