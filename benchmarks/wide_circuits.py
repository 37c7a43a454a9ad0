"""Circuits whose cost is decided by the order of contraction, as a TensorCircuit script.

python wide_circuits.py grid|chain|ladder|qaoa QUBITS LAYERS [TREES.json]
"""

import json
import math
import statistics
import sys
import time

import jax
import networkx as nx
import numpy as np
import tensorcircuit as tc
from scipy.stats import unitary_group

K = tc.set_backend("jax")
rng = np.random.default_rng(1)


def grid(qubits, layers):
    """An amplitude of a square of qubits, with random one-qubit gates and four patterns of CZ in turn."""
    side = math.isqrt(qubits)

    def amplitude(gates):
        c = tc.Circuit(qubits)
        for layer in range(layers):
            for q in range(qubits):
                c.any(q, unitary=gates[layer * qubits + q])
            across, parity = layer % 2, layer // 2 % 2
            for row, column in np.ndindex(side, side):
                if (row + column) % 2 == parity and (column if across else row) + 1 < side:
                    c.cz(row * side + column, row * side + column + (1 if across else side))
        return c.amplitude("0" * qubits)

    return amplitude, list(unitary_group.rvs(2, layers * qubits, rng).astype("complex64"))


def chain(qubits, layers):
    """An amplitude of a brick wall of random two-qubit gates, which have no low rank to exploit."""
    places = [q for layer in range(layers) for q in range(layer % 2, qubits - 1, 2)]

    def amplitude(gates):
        c = tc.Circuit(qubits)
        for q, gate in zip(places, gates, strict=True):
            c.any(q, q + 1, unitary=gate)
        return c.amplitude("0" * qubits)

    return amplitude, list(unitary_group.rvs(4, len(places), rng).astype("complex64"))


def ladder(qubits, layers):
    """An amplitude of a chain whose every layer has a CNOT on each pair of neighbours."""

    def amplitude(gates):
        c = tc.Circuit(qubits)
        for layer in range(layers):
            for q in range(qubits):
                c.any(q, unitary=gates[layer * qubits + q])
            c.cnot(range(qubits - 1), range(1, qubits))
        return c.amplitude("0" * qubits)

    return amplitude, list(unitary_group.rvs(2, layers * qubits, rng).astype("complex64"))


def qaoa(qubits, layers):
    """The gradient of one edge's term of MaxCut on a 3-regular graph."""
    edges = sorted(nx.random_regular_graph(3, qubits, seed=1).edges)

    def term(angles):
        c = tc.Circuit(qubits)
        c.h(range(qubits))
        for gamma, beta in angles:
            for a, b in edges:
                c.rzz(a, b, theta=gamma)
            for q in range(qubits):
                c.rx(q, theta=beta)
        return K.real(c.expectation_ps(z=list(edges[0]), enable_lightcone=True))

    return K.grad(term), rng.uniform(0.2, 0.8, (layers, 2)).astype("float32")


def main(family, qubits, layers, trees=None):
    if trees:
        from tc_optimize.rewriters.runtime.trees import use_saved_trees

        use_saved_trees(trees)
    function, argument = {"grid": grid, "chain": chain, "ladder": ladder, "qaoa": qaoa}[family](
        int(qubits), int(layers)
    )
    function, argument, times = K.jit(function), jax.device_put(argument), []
    while len(times) < 4 or (len(times) < 50 and sum(times[1:]) < 1):
        started = time.perf_counter()
        result = np.ravel(function(argument))
        times.append(time.perf_counter() - started)
    numbers = [*result.real.tolist(), *result.imag.tolist()]
    print(json.dumps({"first": times[0], "steady": statistics.median(times[1:]), "result": numbers}))


if __name__ == "__main__":
    main(*sys.argv[1:])
