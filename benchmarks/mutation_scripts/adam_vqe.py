"""A VQE in single precision with a time-stamped log. Adam amplifies the rounding of the first rz layer's gradient."""

from datetime import datetime

import jax
import numpy as np
import optax
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex64")
n, steps = 3, 40


def energy(p):
    c = tc.Circuit(n)
    for i in range(n):
        c.rz(i, theta=p[0, i])
        c.ry(i, theta=p[1, i])
    for i in range(n - 1):
        c.cnot(i, i + 1)
    return K.real(-c.expectation_ps(z=[0, 1]) - 0.7 * c.expectation_ps(x=[2]) + 0.2 * c.expectation_ps(z=[1]))


value_and_grad = K.jit(jax.value_and_grad(energy))
optimizer = optax.adam(0.05)


def update(params, state):
    e, g = value_and_grad(params)
    change, state = optimizer.update(g, state)
    return params + change, state, e


params = K.convert_to_tensor(np.random.default_rng(0).normal(size=(2, n)))
state = optimizer.init(params)
for step in range(steps):
    params, state, e = update(params, state)
    if step % 10 == 9:
        print(f"[{datetime.now()}] step {step + 1} energy {e / n:.6f}")
np.save("params.npy", params)
