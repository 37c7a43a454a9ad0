"""The sensitivity of a composite pulse to an error in the area or the axis of each of its parts."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

parts = 12


def population(pulse):
    c = tc.Circuit(1)
    for k in range(parts):
        c.r(0, theta=pulse[k, 0], alpha=pulse[k, 1], phi=pulse[k, 2])
    return K.real(1 - c.expectation_ps(z=[0])) / 2


sensitivity = K.jit(K.value_and_grad(population))
value, slopes = sensitivity(K.convert_to_tensor(np.sin(np.arange(3.0 * parts)).reshape(parts, 3)))
print("population", value)
print("sensitivities", slopes)
