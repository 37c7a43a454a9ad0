"""A driven Ising chain: the magnetization after a pulse, with a sparse Hamiltonian."""

import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

n = 12
sites = np.eye(n, dtype=int)
drive = tc.quantum.PauliStringSum2COO(sites, np.ones(n))
bonds = tc.quantum.PauliStringSum2COO(3 * (sites + np.roll(sites, 1, axis=1)), np.ones(n))
start = np.eye(1, 2**n, dtype=complex)[0]


def hamiltonian(t):
    return K.sin(0.1 * t) * drive + bonds


states = tc.timeevol.ode_evol_global(hamiltonian, start, np.linspace(0.0, 30.0, 4))
spins = n - 2 * np.array([index.bit_count() for index in range(2**n)])
print("magnetization:", np.abs(np.asarray(states)) ** 2 @ spins / n)
