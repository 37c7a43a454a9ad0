"""Variational ground state of the transverse-field Ising model on a two-leg ladder.

The field sits at the ladder's critical value. Every bond and site has its own angle,
and the optimised state is used to read off the correlations along one leg.
"""

import logging
import pickle
from pathlib import Path

import numpy as np
import tensorcircuit as tc
from scipy.optimize import minimize

tc.set_backend("jax")
tc.set_dtype("complex128")
logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
log = logging.getLogger("ladder")
log.setLevel(logging.INFO)

MAXITER = 1200

rungs, depth = 9, 5
field = 1.838
nq = 2 * rungs
bonds = [(2 * r, 2 * r + 1) for r in range(rungs)] + [(q, q + 2) for q in range(nq - 2)]
outdir = Path("results")


def apply_layer(state, angles):
    c = tc.Circuit(nq, inputs=state)
    for b, (i, j) in enumerate(bonds):
        c.exp1(i, j, unitary=tc.gates._zz_matrix, theta=angles[b])
    for q in range(nq):
        c.RX(q, theta=angles[len(bonds) + q])
    return c.wavefunction()


def ansatz(x):
    c = tc.Circuit(nq)
    c.H(range(nq))
    angles = tc.backend.reshape(x, [depth, -1])
    return tc.Circuit(nq, inputs=tc.backend.scan(apply_layer, angles, c.wavefunction()))


def energy(x):
    c = ansatz(x)
    e = 0.0
    for i, j in bonds:
        e -= c.expectation_ps(z=[i, j])
    for q in range(nq):
        e -= field * c.expectation_ps(x=[q])
    return tc.backend.real(e)


@tc.backend.jit
def leg_correlations(x):
    c = ansatz(x)
    zz = [c.expectation_ps(z=[4, q]) for q in range(6, nq, 2)]
    return tc.backend.real(tc.backend.stack(zz))


energy_and_grad = tc.backend.jit(tc.backend.value_and_grad(energy))


def objective(x):
    e, g = energy_and_grad(tc.backend.convert_to_tensor(x))
    return float(e), np.asarray(g, dtype=np.float64)


def main():
    outdir.mkdir(exist_ok=True)
    x0 = np.random.default_rng(23).normal(scale=0.08, size=depth * (len(bonds) + nq))
    trace = []

    def callback(intermediate_result):
        trace.append(intermediate_result.fun)
        log.info("iteration %4d   E/N = %.10f", len(trace), trace[-1] / nq)
        if len(trace) % 25 == 0:
            with open(outdir / "ladder_checkpoint.pkl", "wb") as f:
                pickle.dump({"x": intermediate_result.x, "trace": trace}, f)

    res = minimize(
        objective,
        x0,
        jac=True,
        method="L-BFGS-B",
        callback=callback,
        options={"maxiter": MAXITER, "maxfun": 10**6, "maxcor": 30, "ftol": 0.0, "gtol": 0.0},
    )
    log.info("%s (%d iterations, %d evaluations)", res.message, res.nit, res.nfev)
    corr = np.asarray(leg_correlations(res.x))
    log.info("<ZZ> along the leg: %s", np.round(corr, 5))
    np.savez(outdir / "ladder_vqe.npz", x=res.x, trace=trace, corr=corr)
    print("RESULT %.8f %.8f %.8f" % (res.fun, np.mean(trace), corr.sum()))


if __name__ == "__main__":
    main()
