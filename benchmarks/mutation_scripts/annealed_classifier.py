"""A classifier on a batch, whose regularization a helper lowers during the training."""

import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")
rng = np.random.default_rng(1)
data, labels = rng.normal(size=(2, 2)), np.array([1.0, -1.0])
settings = {"decay": 0.2}


def anneal():
    settings["decay"] *= 0.5


def predict(weights, x):
    c = tc.Circuit(2)
    for i in range(2):
        c.rx(i, theta=x[i] + weights[i])
    c.cnot(0, 1)
    return c.expectation_ps(z=[1]).real


def gradient(weights):
    total = settings["decay"] * weights
    for k in range(len(data)):
        shifts = [predict(weights + s, data[k]) - predict(weights - s, data[k]) for s in np.eye(2) * np.pi / 2]
        total = total + (predict(weights, data[k]) - labels[k]) * np.array(shifts)
    return total


weights, history = np.zeros(2), []
for epoch in range(12):
    if epoch >= 10:
        anneal()
    weights = weights - 0.1 * gradient(weights)
    history.append(weights)
print(f"last change {np.linalg.norm(history[-1] - history[-2]):.6f}")
np.savez("model.npz", mean=np.mean(history[2:], axis=0))
