# mypy: disable-error-code="var-annotated, union-attr"
import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorcircuit as tc


@contextlib.contextmanager
def merged_gates(circuit: Any) -> Iterator[Any]:
    """Collect gates. Then apply each run on one qubit or pair as one gate, and build equal runs as a batch."""
    settings, backend = getattr(circuit, "circuit_param", {}), tc.backend
    is_plain = type(circuit) in (tc.Circuit, tc.DMCircuit) and not (settings.get("split") or settings.get("dim"))
    if not is_plain or backend.name not in ("jax", "numpy"):
        yield circuit
        return
    aliases, gates = {alias: name for name, alias in circuit.gate_aliases}, []

    def collect(name: str, /, *index: Any, **options: Any) -> None:
        if isinstance(index[0], int):
            qubits = [q + settings["nqubits"] if q < 0 else q for q in index]
            kept = {key: x.copy() if isinstance(x, (list, np.ndarray)) else x for key, x in options.items()}
            gates.append((aliases.get(name, name), qubits, kept))
            return
        shared = [key for key, x in options.items() if isinstance(x, (list, tuple)) or getattr(x, "shape", None)]
        for at, row in enumerate(zip(*index, strict=False)):
            collect(name, *map(int, row), **options | {key: options[key][at] for key in shared})

    def can_merge(name: str, qubits: Any, options: Any) -> bool:
        is_small = len(qubits) <= 2 and name in circuit.sgates + circuit.vgates
        are_numbers = all(np.isscalar(x) or hasattr(x, "ndim") for x in options.values())
        return is_small and are_numbers and set(options) <= {"theta", "phi", "lbd", "alpha", "unitary"}

    def product(steps: Any, *arguments: Any) -> Any:
        matrix, values = None, iter(arguments)
        sums = {(0,): "ai,i...->a...", (1,): "bj,aj...->ab...", (0, 1): "abij,ij...->ab..."}
        for name, legs, keys in steps:
            gate = getattr(tc.gates, name)(**{key: next(values) for key in keys}).tensor
            matrix = gate if matrix is None else backend.einsum(sums.get(legs, "baji,ij...->ab..."), gate, matrix)
        return matrix

    class Collector:
        def __getattr__(self, name: str) -> Any:
            return functools.partial(collect, name.lower())

    yield Collector()

    runs, on_qubit, on_pair = [], {}, {}
    for gate in gates:
        qubits, pair = gate[1], on_pair.get(gate[1][0])
        if can_merge(*gate) and len(qubits) == 1:
            on_qubit.setdefault(qubits[0], []).append(gate)
            continue
        before = [on_qubit.pop(q) for q in qubits if q in on_qubit]
        if can_merge(*gate) and pair and pair is on_pair.get(qubits[1]):
            pair.extend([earlier for run in before for earlier in run] + [gate])
        else:
            runs += [*before, [gate]]
            on_pair |= dict.fromkeys(qubits, runs[-1] if can_merge(*gate) else None)
    runs += on_qubit.values()

    batches, matrices = {}, {}
    for at, run in enumerate(runs):
        if len(run) > 1 or (can_merge(*run[0]) and "theta" in run[0][2]):
            steps = tuple((name, tuple(map(run[0][1].index, qubits)), tuple(options)) for name, qubits, options in run)
            row = [x for _, _, options in run for x in options.values()]
            kinds = tuple((np.shape(x), getattr(x, "dtype", type(x))) for x in row)
            batches.setdefault((steps, kinds), {})[at] = row
    for (steps, kinds), rows in batches.items():
        if not kinds:
            matrices |= dict.fromkeys(rows, product(steps))
            continue
        columns = [backend.stack(column) for column in zip(*rows.values(), strict=True)]
        batch = backend.vmap(functools.partial(product, steps), tuple(range(len(columns))))(*columns)
        # The gradient of each slice would be as large as the whole batch.
        parts = batch.__array_namespace__().unstack(batch) if backend.name == "jax" else batch
        matrices.update(zip(rows, parts, strict=True))
    for at, ((name, qubits, options), *_) in enumerate(runs):
        if at in matrices:
            circuit.any(*qubits, unitary=matrices[at])
        else:
            getattr(circuit, name)(*qubits, **options)
