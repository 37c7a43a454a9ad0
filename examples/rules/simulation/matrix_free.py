"""Quantum annealing of an Ising ring with random couplings: the residual energy for two annealing times."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

n = 11
couplings = np.random.default_rng(0).uniform(0.5, 1.5, n)
sites = np.eye(n, dtype=int)
driver = tc.quantum.PauliStringSum2Dense(sites, -np.ones(n), numpy=True)
problem = tc.quantum.PauliStringSum2Dense(3 * (sites + np.roll(sites, 1, axis=1)), -couplings, numpy=True)
energies = np.diag(problem).real
start = np.full(2**n, 2 ** (-n / 2), dtype=complex)


def hamiltonian(t, duration):
    return (1 - t / duration) * driver + t / duration * problem


for duration in (5.0, 15.0):
    states = tc.timeevol.ode_evol_global(hamiltonian, start, np.array([0.0, duration]), None, duration)
    residual = np.abs(np.asarray(states)[-1]) ** 2 @ energies - energies.min()
    print(f"T = {duration}: residual energy {residual:.6f}")
