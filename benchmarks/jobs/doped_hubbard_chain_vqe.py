"""Hole-doped Fermi-Hubbard chain with a number-conserving variational circuit.

Ten sites hold four up and four down electrons. In the Jordan-Wigner ordering all up
orbitals come first, so hopping is a partial iSWAP and the repulsion a controlled phase.
"""

import time
from functools import partial
from pathlib import Path

import jax
import numpy as np
import optax
import tensorcircuit as tc
from jax import lax
from jax import numpy as jnp
from tensorcircuit.templates.measurements import operator_expectation

K = tc.set_backend("jax")

TRAIN_STEPS = 1500

MODEL = dict(sites=10, t=1.0, U=4.0, up=(0, 3, 5, 8), down=(1, 4, 6, 9))
sites = MODEL["sites"]
nq, blocks = 2 * sites, 4
links = [*range(0, sites - 1, 2), *range(1, sites - 1, 2)]


def hubbard_hamiltonian(t, U):
    word = partial(tc.quantum.xyz2ps, n=nq)
    terms = [(word({}), U * sites / 4)]
    for i in range(sites):
        terms += [(word({"z": [i]}), -U / 4), (word({"z": [i + sites]}), -U / 4)]
        terms.append((word({"z": [i, i + sites]}), U / 4))
    for i in links:
        for q in (i, i + sites):
            terms += [(word({axis: [q, q + 1]}), -t / 2) for axis in "xy"]
    strings, weights = zip(*terms)
    return tc.quantum.PauliStringSum2COO(list(strings), list(weights))


def block(psi, p):
    c = tc.Circuit(nq, inputs=psi)
    for i in range(sites):
        c.cphase(i, i + sites, theta=p["onsite"][i])
    for spin in (0, 1):
        for i in range(sites):
            c.rz(i + spin * sites, theta=p["potential"][spin, i])
        for i in links:
            q = i + spin * sites
            c.iswap(q, q + 1, theta=p["hop"][spin, i])
    return c.state(), None


def prepare(params):
    c = tc.Circuit(nq)
    for q in MODEL["up"] + tuple(i + sites for i in MODEL["down"]):
        c.X(q)
    psi, _ = lax.scan(block, c.state(), params)
    return tc.Circuit(nq, inputs=psi)


tx = optax.chain(
    optax.clip_by_global_norm(5.0),
    optax.adam(optax.piecewise_constant_schedule(0.03, {400: 0.4, 900: 0.4})),
)


@jax.jit
def update(params, state, hamiltonian):
    e, grads = jax.value_and_grad(lambda p: operator_expectation(prepare(p), hamiltonian))(params)
    delta, state = tx.update(grads, state, params)
    return optax.apply_updates(params, delta), state, e


@jax.jit
def double_occupancy(params):
    c = prepare(params)
    both = np.diag([0.0, 0.0, 0.0, 1.0])
    return jnp.array([K.real(c.expectation([both, [i, i + sites]])) for i in range(sites)])


def main():
    out = Path("results")
    out.mkdir(exist_ok=True)
    hamiltonian = hubbard_hamiltonian(MODEL["t"], MODEL["U"])
    rng = np.random.default_rng(1963)
    shapes = {"onsite": (sites,), "potential": (2, sites), "hop": (2, sites - 1)}
    params = {k: jnp.asarray(rng.normal(0, 0.2, (blocks, *s))) for k, s in shapes.items()}
    state = tx.init(params)

    energies = []
    clock = time.monotonic()
    for step in range(1, TRAIN_STEPS + 1):
        params, state, e = update(params, state, hamiltonian)
        energies.append(e.item())
        print(f"{step:5d}  E = {energies[-1]: .6f}  elapsed {time.monotonic() - clock:.1f} s")
        if step % 50 == 0:
            np.savez(out / "hubbard_checkpoint.npz", energies=energies, **params)

    d = np.asarray(double_occupancy(params))
    print("double occupancy per site:", np.round(d, 4))
    np.savez(out / "hubbard_final.npz", energies=energies, double_occupancy=d, **params)
    print(f"RESULT {energies[-1]:.8f} {np.mean(energies):.8f} {d.sum():.8f}")


if __name__ == "__main__":
    main()
