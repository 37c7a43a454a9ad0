"""SciPy's optimizer with finite differences, from a start that is seeded by the time."""

import time

import numpy as np
import scipy.optimize
import tensorcircuit as tc

tc.set_dtype("complex128")
start = time.time()
rng = np.random.default_rng(int(time.time()))
targets = [0.3, -0.2]


def residual(x):
    c = tc.Circuit(2)
    c.ry(0, theta=x[0])
    c.ry(1, theta=x[1] - x[0])
    c.cnot(0, 1)
    errors = [c.expectation_ps(z=[i]).real - targets[i] for i in range(2)]
    return errors[0] ** 2 + errors[1] ** 2 + 0.01 * (x[0] - x[1]) ** 2


fit = scipy.optimize.minimize(residual, rng.uniform(0.5, 1.0, 2), method="BFGS")
print(f"[{time.time() - start:.2f} s] residual {fit.fun:.7f}, angles {fit.x[0]:.4f} and {fit.x[1] - fit.x[0]:.4f}")
