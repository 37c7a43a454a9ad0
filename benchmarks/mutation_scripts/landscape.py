"""A QAOA landscape and a distribution, which are only plotted."""

import matplotlib.pyplot as plt
import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")
n = 3


def circuit(gamma, beta):
    c = tc.Circuit(n)
    for i in range(n):
        c.ry(i, theta=1.0 + 0.3 * i)
    for i in range(n - 1):
        c.rzz(i, i + 1, theta=gamma)
    for i in range(n):
        c.rx(i, theta=beta)
    return c


gammas, betas = np.linspace(0.1, 1.5, 4), np.linspace(0.2, 3.0, 4)
costs = np.array([[circuit(g, b).expectation_ps(z=[0, 1]).real for g in gammas] for b in betas])
figure, (left, right) = plt.subplots(1, 2, figsize=(5, 2))
left.contourf(gammas, betas, costs)
labels = [format(k, f"0{n}b") for k in range(2**n)]
right.bar(labels, [abs(circuit(gammas[1], betas[2]).amplitude(label)) ** 2 for label in labels])
figure.savefig("landscape.png")
