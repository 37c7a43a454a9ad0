"""Entanglement transition in a monitored Haar-random brickwork ring.

After every row of two-qubit gates each site is measured in Z with probability p.
The half-chain von Neumann entropy is averaged over gates and Born-rule outcomes.
"""

from pathlib import Path
from time import time

import jax
import jax.numpy as jnp
import numpy as np
import tensorcircuit as tc
from scipy.stats import unitary_group

tc.set_backend("jax")
tc.set_dtype("complex128")

N_TRAJECTORIES = 3000
L, PERIODS = 14, 28
RATES = np.array([0.05, 0.11, 0.17, 0.23, 0.32])
OUT = Path("results") / "monitored_haar"

UP = np.diag([1.0, 0.0])
DOWN = np.diag([0.0, 1.0])


def gate_row(psi, unitaries, shift):
    c = tc.Circuit(L, inputs=psi)
    for k in range(L // 2):
        a = 2 * k + shift
        c.unitary(a, (a + 1) % L, unitary=unitaries[k])
    return c.state()


def measurement_row(psi, dice, p):
    kraus = [jnp.sqrt(p) * UP, jnp.sqrt(p) * DOWN, jnp.sqrt(1 - p) * jnp.eye(2)]
    clicks = 0
    for site in range(L):
        c = tc.Circuit(L, inputs=psi)
        branch = c.general_kraus(kraus, site, status=dice[site])
        psi = c.state()
        clicks += branch == 1
    return psi, clicks


@jax.jit
def trajectory(unitaries, dice, p):
    def period(psi, drawn):
        us, ds = drawn
        ones = 0
        for shift in (0, 1):
            psi = gate_row(psi, us[shift], shift)
            psi, clicks = measurement_row(psi, ds[shift], p)
            ones += clicks
        rho = tc.quantum.reduced_density_matrix(psi, cut=list(range(L // 2)))
        return psi, (tc.quantum.entropy(rho), ones)

    _, (entropy, ones) = jax.lax.scan(period, tc.Circuit(L).state(), (unitaries, dice))
    return entropy / np.log(2), ones.sum()


def draw(rng):
    us = unitary_group.rvs(4, size=PERIODS * L, random_state=rng)
    return us.reshape(PERIODS, 2, L // 2, 4, 4), rng.random((PERIODS, 2, L))


def main():
    OUT.mkdir(parents=True, exist_ok=True)
    entropies = np.zeros((N_TRAJECTORIES, len(RATES), PERIODS))
    outcomes = np.zeros((N_TRAJECTORIES, len(RATES)))
    began = time()
    for t in range(N_TRAJECTORIES):
        rng = np.random.default_rng([2019, t])
        for r, p in enumerate(RATES):
            entropies[t, r], outcomes[t, r] = trajectory(*draw(rng), p)
        if t % 20 == 0 or t + 1 == N_TRAJECTORIES:
            running = entropies[: t + 1, :, PERIODS // 2 :].mean(axis=(0, 2))
            print(f"[{time() - began:7.1f} s] {t + 1} trajectories, S =", np.round(running, 3), flush=True)
            np.save(OUT / "entropies.npy", entropies[: t + 1])

    late = entropies[:, :, PERIODS // 2 :].mean(axis=2)
    mean, err = late.mean(axis=0), late.std(axis=0, ddof=1) / np.sqrt(N_TRAJECTORIES)
    for p, s, ds, k in zip(RATES, mean, err, outcomes.mean(axis=0)):
        print(f"p = {p:.2f}   S = {s:.4f} +- {ds:.4f} bits   outcomes '1' per run: {k:.1f}")
    print(f"RESULT {mean[0]:.8f} {mean[2]:.8f} {mean[-1]:.8f} {entropies.mean():.8f}")


if __name__ == "__main__":
    main()
