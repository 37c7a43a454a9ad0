"""Qubit-ADAPT ground states of the Sherrington-Kirkpatrick model in tilted fields.

For each disorder sample the circuit grows in rounds: the Pauli rotations with the
steepest energy gradients on disjoint qubits are appended, then all angles are relaxed.
We record the share of the missing energy that is recovered after each round.
"""

import itertools
import os
import pickle
import time

import numpy as np
import scipy.optimize
import scipy.sparse.linalg
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

N_SAMPLES = 200

n, rounds, per_round = 10, 5, 3
gamma = 1.2

pairs = list(itertools.combinations(range(n), 2))
pool = [("y", (i,)) for i in range(n)]
pool += [("yz", ij) for ij in itertools.permutations(range(n), 2)]
generator = {"y": tc.gates._y_matrix, "yz": tc.gates._yz_matrix}


def string(**ops):
    return tc.quantum.xyz2ps(ops, n)


pool_matrices = [tc.quantum.PauliStringSum2COO([string(y=[q[0]], z=list(q[1:]))], numpy=True).tocsr() for _, q in pool]


def draw_sample(rng):
    couplings = rng.normal(size=len(pairs)) / np.sqrt(n)
    bias = rng.normal(scale=0.3, size=n)
    strings = [string(z=list(ij)) for ij in pairs]
    strings += [string(z=[i]) for i in range(n)] + [string(x=[i]) for i in range(n)]
    weights = np.concatenate([couplings, -bias, np.full(n, -gamma)])
    c = tc.Circuit(n)
    for i in range(n):
        c.ry(i, theta=np.arctan2(gamma, bias[i]))
    return tc.quantum.PauliStringSum2COO(strings, weights, numpy=True), c.state()


def make_cost(chosen):
    def cost(theta, reference, h):
        c = tc.Circuit(n, inputs=reference)
        for k, (kind, qubits) in enumerate(chosen):
            c.exp1(*qubits, theta=theta[k], unitary=generator[kind])
        return tc.templates.measurements.sparse_expectation(c, h), c.state()

    return K.jit(K.value_and_grad(cost, has_aux=True))


def steepest(psi, h_psi):
    slopes = np.array([2 * np.vdot(h_psi, a @ psi).imag for a in pool_matrices])
    picked, busy = [], set()
    for k in np.argsort(-np.abs(slopes)):
        if len(picked) < per_round and busy.isdisjoint(pool[k][1]):
            picked.append(pool[k])
            busy.update(pool[k][1])
    return picked


def adapt(h_np, reference):
    h = K.coo_sparse_matrix_from_numpy(h_np)
    psi = K.numpy(reference)
    chosen, theta = [], np.zeros(0)
    energies = [np.vdot(psi, h_np @ psi).real]
    for _ in range(rounds):
        chosen += steepest(psi, h_np @ psi)
        cost_vg = make_cost(tuple(chosen))

        def fun(x):
            (e, _), grad = cost_vg(x, reference, h)
            return float(e), K.numpy(grad)

        x0 = np.append(theta, np.zeros(per_round))
        fit = scipy.optimize.minimize(fun, x0, jac=True, method="BFGS", tol=1e-6)
        theta = fit.x
        (_, psi), _ = cost_vg(theta, reference, h)
        psi = K.numpy(psi)
        energies.append(fit.fun)
    return chosen, np.array(energies), psi


os.makedirs("results", exist_ok=True)
records = []
for s in range(N_SAMPLES):
    t0 = time.time()
    h_np, reference = draw_sample(np.random.default_rng(9000 + s))
    vals, vecs = scipy.sparse.linalg.eigsh(h_np.tocsr(), k=1, which="SA", v0=np.ones(2**n))
    chosen, energies, psi = adapt(h_np, reference)
    recovered = (energies[0] - energies) / (energies[0] - vals[0])
    fidelity = abs(np.vdot(vecs[:, 0], psi)) ** 2
    records.append(dict(operators=chosen, energy=energies[-1], recovered=recovered, fidelity=fidelity))
    print(f"sample {s}: E = {energies[-1]:.6f} (exact {vals[0]:.6f}), F = {fidelity:.4f}, {time.time() - t0:.1f} s")
    with open("results/sk_adapt.pkl", "wb") as f:
        pickle.dump(records, f)

summary = [np.mean([r[key] for r in records]) for key in ("energy", "recovered", "fidelity")]
print("RESULT", " ".join(f"{x:.8f}" for x in summary))
