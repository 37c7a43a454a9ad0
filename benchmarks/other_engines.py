"""Density matrices, trajectories, sectors, forward mode and MPS, each beside TensorCircuit's own class for the job.

Every case runs in a fresh process. Staging is the first call less a later one, and memory the process's peak.
"""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

LAYERS = 4
STEADY_SECONDS = 1.0


def _ising(c: Any, n: int) -> Any:
    return sum(c.expectation_ps(z=[q, q + 1]) for q in range(n - 1)).real


def noisy(make: Any, x: Any, n: int = 8) -> Any:
    c = make(n)
    for layer in range(2):
        for q in range(n):
            c.ry(q, theta=x[layer, q])
        for q in range(layer % 2, n - 1, 2):
            c.cnot(q, q + 1)
            c.depolarizing(q, px=0.01, py=0.01, pz=0.01)
            c.amplitudedamping(q + 1, gamma=0.02, p=1.0)
    return _ising(c, n)


def measured(make: Any, x: Any, n: int = 14) -> Any:
    state = make(n).state()
    for layer in range(LAYERS):
        c = make(n, inputs=state)
        c.rxx(range(layer % 2, n - 1, 2), range(layer % 2 + 1, n, 2), theta=x[layer, 0])
        for q in range(layer, n, 4):
            c = make(n, inputs=c.state())
            c.cond_measure(q, status=x[layer, q])
        state = c.state()
    return _ising(make(n, inputs=state), n)


def hopping(particles: int, n: int = 20) -> Callable[[Any, Any], Any]:
    def energy(make: Any, x: Any) -> Any:
        filled = list(range(0, n, n // particles))
        c = make(n, k=particles, filled=filled) if make.__name__ == "U1Circuit" else make(n)
        for q in filled if make.__name__ != "U1Circuit" else []:
            c.x(q)
        for layer in range(LAYERS):
            for q in range(layer % 2, n - 1, 2):
                c.iswap(q, q + 1, theta=x[layer, q])
                c.rz(q, theta=x[layer, q + 1])
        return _ising(c, n)

    return energy


def brick_wall(make: Any, x: Any, n: int = 12) -> Any:
    c = make(n)
    for layer in range(LAYERS):
        for q in range(n):
            c.ry(q, theta=x[layer, q])
        for q in range(layer % 2, n - 1, 2):
            c.rzz(q, q + 1, theta=x[layer, q])
    return c


def state_of(make: Any, x: Any) -> Any:
    return brick_wall(make, x).state()


def energy_of(make: Any, x: Any) -> Any:
    return _ising(brick_wall(make, x), 12)


def truncated(make: Any, x: Any, n: int = 12) -> Any:
    return _ising(brick_wall(lambda n: make(n, split={"max_singular_values": 3}), x), n)


def wide(make: Any, x: Any, n: int = 40) -> Any:
    """The overlap of two circuits, each with a gate on many qubits."""
    circuits = [brick_wall(make, k * x[:, [q % 20 for q in range(n)]], n) for k in (1.0, 1.1)]
    for c in circuits:
        c.cmz(*range(0, n, 3))
    return abs((circuits[0].quvector().adjoint() @ circuits[1].quvector()).eval())


# By case: the function, JAX's transform of it, TensorCircuit's class, and the runtime's.
CASES: dict[str, tuple[Callable[[Any, Any], Any], str, str, str]] = {
    "Density matrix, 8 qubits, gradient": (noisy, "grad", "DMCircuit", "CompiledDMCircuit"),
    "Trajectory, 14 qubits": (measured, "", "Circuit", "CompiledCircuit"),
    "2 particles on 20 sites, gradient": (hopping(2), "grad", "U1Circuit", "CompiledCircuit"),
    "10 particles on 20 sites, gradient": (hopping(10), "grad", "U1Circuit", "CompiledCircuit"),
    "Jacobian of a state, 12 qubits": (state_of, "jacfwd", "Circuit", "CompiledCircuit"),
    "MPS, 12 qubits, gradient": (energy_of, "grad", "MPSCircuit", "CompiledMPSCircuit"),
    "MPS that truncates, 12 qubits, gradient": (truncated, "grad", "MPSCircuit", "CompiledMPSCircuit"),
    "Overlap of shallow circuits, 40 qubits, gradient": (wide, "grad", "Circuit", "CompiledCircuit"),
}


def measure(case: str, side: str) -> dict[str, float]:
    import jax
    import numpy as np
    import tensorcircuit as tc

    import tc_runtime

    tc.set_backend("jax")
    tc.set_dtype("complex128")
    function, transform, stock, ours = CASES[case]
    make = getattr(tc, stock) if side == "stock" else getattr(tc_runtime, ours)
    decorate = tc_runtime.gathered if side == "ours" else lambda f: f
    bound = decorate(lambda x: function(make, x))
    run, x = jax.jit(getattr(jax, transform)(bound) if transform else bound), np.random.default_rng(0).random((4, 20))
    times: list[float] = []
    while sum(times[1:]) < STEADY_SECONDS or len(times) < 3:
        started = time.perf_counter()
        result = jax.block_until_ready(run(x))
        times.append(time.perf_counter() - started)
    steady, memory = float(np.median(times[1:])), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"staging": times[0] - steady, "steady": steady, "memory": memory, "norm": float(np.linalg.norm(result))}


def main() -> None:
    print("| Case | Against | Staging, s | Each call, ms | Peak memory, MB |\n|---|---|---|---|---|")
    for case, (_, _, stock, _) in CASES.items():
        commands = ([sys.executable, __file__, case, side] for side in ("stock", "ours"))
        theirs, ours = (json.loads(subprocess.run(x, stdout=subprocess.PIPE, check=True).stdout) for x in commands)
        assert abs(theirs["norm"] - ours["norm"]) < 1e-6 * theirs["norm"], (case, theirs, ours)
        scales = {"staging": 1, "steady": 1000, "memory": 1}
        cells = (" to ".join(f"{float(f'{x[key] * k:.2g}'):g}" for x in (theirs, ours)) for key, k in scales.items())
        print(f"| {case} | `{stock}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:]))) if sys.argv[1:] else main()
