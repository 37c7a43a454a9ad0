"""Ground state of the ANNNI ring close to its multiphase point.

H = -sum Z_i Z_{i+1} + kappa sum Z_i Z_{i+2} - h sum X_i. Frustration leaves many
local minima in the variational landscape, so several random starts are followed.
"""

import os
import time

import numpy as np
import optax
import tensorcircuit as tc
from scipy.sparse.linalg import eigsh

K = tc.set_backend("jax")

STEPS = 5000
n, nlayers, nstarts = 14, 8, 8
kappa, hx = 0.55, 0.45


def pauli_string(code, *sites):
    s = [0] * n
    for q in sites:
        s[q % n] = code
    return s


strings, weights = [], []
for i in range(n):
    strings += [pauli_string(3, i, i + 1), pauli_string(3, i, i + 2), pauli_string(1, i)]
    weights += [-1.0, kappa, -hx]
ham = tc.quantum.PauliStringSum2COO(strings, weights)


def layer(psi, w):
    c = tc.Circuit(n, inputs=psi)
    for i in list(range(0, n, 2)) + list(range(1, n, 2)):
        c.rzz(i, (i + 1) % n, theta=w[0, i])
    for i in range(n):
        c.rx(i, theta=w[1, i])
        c.ry(i, theta=w[2, i])
    return c.state()


def energy(params):
    c = tc.Circuit(n)
    for i in range(n):
        c.h(i)
    psi = K.scan(layer, params, c.state())
    return tc.templates.measurements.operator_expectation(tc.Circuit(n, inputs=psi), ham)


schedule = optax.exponential_decay(0.02, transition_steps=1000, decay_rate=0.6)
optimizer = optax.adam(schedule)
energies_and_grads = K.vvag(energy, argnums=0, vectorized_argnums=0)


@K.jit
def train_step(params, opt_state):
    es, grads = energies_and_grads(params)
    updates, opt_state = optimizer.update(grads, opt_state)
    return optax.apply_updates(params, updates), opt_state, es


if __name__ == "__main__":
    rng = np.random.default_rng(1988)
    h_scipy = tc.quantum.PauliStringSum2COO(strings, weights, numpy=True).tocsr()
    e_exact = eigsh(h_scipy.real.astype(float), k=1, which="SA", v0=np.ones(2**n))[0][0]
    print(f"Lanczos ground energy {e_exact:.6f}")

    params = K.convert_to_tensor(rng.normal(0, 0.2, size=(nstarts, nlayers, 3, n)))
    opt_state = optimizer.init(params)
    history = []
    t0 = time.time()
    for step in range(STEPS):
        params, opt_state, es = train_step(params, opt_state)
        history.append(K.numpy(es))
        if step % 50 == 0 or step == STEPS - 1:
            e = history[-1]
            print(f"step {step:5d}  best {e.min():.6f}  median {np.median(e):.6f}  {time.time() - t0:.0f} s")

    history = np.array(history)
    os.makedirs("results", exist_ok=True)
    np.savez("results/annni_vqe.npz", history=history, params=K.numpy(params), exact=e_exact)
    final = history[-1]
    print("excess energy of each start:", np.round(final - e_exact, 4))
    print(f"RESULT {final.min():.8f} {final.mean():.8f} {history.mean():.8f}")
