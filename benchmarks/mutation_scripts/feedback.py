"""Feedback from a measurement, in which every round about doubles an error."""

import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")
rounds = 34


def polarization(angle):
    c = tc.Circuit(2)
    c.ry(0, theta=angle)
    c.cnot(0, 1)
    return c.expectation_ps(z=[1]).real


angle, angles = 0.4, []
for _ in range(rounds):
    angle = np.arccos(polarization(2 * angle - 0.1))
    angles.append(angle)
print(f"last {angles[-1] - angles[-2]:.3f}")
print(f"mean {np.mean(angles[1:]) + 0.5 * np.cos(angle):.3f}")
