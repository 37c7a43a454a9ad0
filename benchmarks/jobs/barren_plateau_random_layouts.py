"""Onset of barren plateaus in randomly wired circuits.

Each layout has random rotation axes and a fresh random pairing of the qubits by CZ
gates in every layer. For a two-local Ising cost we estimate the gradient variance over
uniformly random angles, and follow its decay with depth.
"""

import csv
import os
from collections import defaultdict
from timeit import default_timer

import jax
import numpy as np
import tensorcircuit as tc

tc.set_backend("jax")

N_LAYOUTS = 210
N_QUBITS, N_ANGLE_SETS = 10, 128
DEPTHS = (2, 8, 5, 3, 7, 4, 6)


def random_layout(rng, depth):
    layout = []
    for _ in range(depth):
        axes = rng.choice(["rx", "ry", "rz"], size=N_QUBITS).tolist()
        pairing = rng.permutation(N_QUBITS).reshape(-1, 2).tolist()
        layout.append((axes, pairing))
    return layout


def cost(angles, layout):
    c = tc.Circuit(N_QUBITS)
    for q in range(N_QUBITS):
        c.RY(q, theta=np.pi / 4)
    for d, (axes, pairing) in enumerate(layout):
        for q, axis in enumerate(axes):
            getattr(c, axis)(q, theta=angles[d, q])
        for a, b in pairing:
            c.CZ(a, b)
    value = c.expectation_ps(z=[0, 1]) + 0.5 * c.expectation_ps(x=[0])
    return tc.backend.real(value)


def gradient_statistics(layout, rng):
    angles = rng.uniform(0, 2 * np.pi, size=(N_ANGLE_SETS, len(layout), N_QUBITS))
    sampler = jax.jit(jax.vmap(jax.value_and_grad(lambda a: cost(a, layout))))
    values, grads = jax.device_get(sampler(angles))
    variance = grads.var(axis=0)
    return {
        "depth": len(layout),
        "var_cost": float(values.var()),
        "var_grad": float(variance.mean()),
        "var_first_layer": float(variance[0].mean()),
        "grad_norm": float(np.sqrt((grads**2).sum(axis=(1, 2))).mean()),
    }


def sweep():
    rows = []
    for k in range(N_LAYOUTS):
        rng = np.random.default_rng((42, k))
        start = default_timer()
        row = gradient_statistics(random_layout(rng, DEPTHS[k % len(DEPTHS)]), rng)
        rows.append(row)
        print(
            f"layout {k:3d}  depth {row['depth']:2d}  Var[dC] = {row['var_grad']:.3e}  ({default_timer() - start:.1f} s)"
        )
    return rows


if __name__ == "__main__":
    rows = sweep()
    os.makedirs("results", exist_ok=True)
    with open("results/plateau_layouts.csv", "w", newline="") as f:
        writer = csv.DictWriter(f, fieldnames=list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)

    by_depth = defaultdict(list)
    for row in rows:
        by_depth[row["depth"]].append(np.log(row["var_grad"]))
    depths = sorted(by_depth)
    typical = [np.mean(by_depth[d]) for d in depths]
    for d, v in zip(depths, typical):
        print(f"depth {d:2d}: typical variance {np.exp(v):.3e} from {len(by_depth[d])} layouts")
    decay = -np.polyfit(depths, typical, 1)[0]
    norm = np.mean([row["grad_norm"] for row in rows])
    print(f"RESULT {decay:.8f} {np.mean(typical):.8f} {norm:.8f}")
