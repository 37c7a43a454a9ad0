"""A small ansatz with a dictionary of parameters, trained for many steps."""

import numpy as np
import optax
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")


def energy(params):
    c = tc.Circuit(2)
    c.ry(0, theta=params["first"])
    c.ry(1, theta=params["second"])
    c.rxx(0, 1, theta=params["coupling"])
    return K.real(c.expectation_ps(z=[0, 1]) + 0.6 * c.expectation_ps(x=[0]))


value_and_grad = K.jit(K.value_and_grad(energy))
params = {name: K.convert_to_tensor(np.float64(0.3)) for name in ("first", "second", "coupling")}
optimizer = optax.adam(1e-3)
state = optimizer.init(params)
for _ in range(2500):
    value, gradient = value_and_grad(params)
    updates, state = optimizer.update(gradient, state)
    params = optax.apply_updates(params, updates)
print(f"energy {value:.6f}")
