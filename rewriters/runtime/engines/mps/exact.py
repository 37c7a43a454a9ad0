"""Writes a shallow circuit as an exact MPS, without any decomposition of numbers.

Each gate is a sum of a few products of one-qubit operators: two for a CNOT, an rzz or a gate with many controls, and
four at most for any other pair. Each bond that the gate spans grows by that factor. A qubit's tensor is the
product of its own operators, and qubits whose operators have the same shapes are computed as one batch.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorcircuit as tc

from ...arrays import Array, einsum, library, take
from ...circuit.gate_forms import EXACT, HIGH, LOW, ONE
from ...circuit.tape import Op, Structure
from . import pair_matrices
from .pair_matrices import Run

NAME = "MPS"
LARGEST_BOND = 256

# The table of one-qubit operators starts with these. Then each run has four for each of its two qubits.
_CONSTANTS = np.array([0 * ONE, ONE, LOW, HIGH])
_IDENTITY, _PROJECTORS = 1, 2
# At so many random angles, a run shows all the operators that it can ever have on one of its qubits.
_SAMPLES = 6


def _runs(ops: Sequence[Op], qubits: int) -> list[Run]:
    """Join the gates on one qubit, and those on one pair with whatever acts on either qubit between them."""
    runs: list[Run] = []
    waiting: list[list[Op]] = [[] for _ in range(qubits)]
    last: list[Run | None] = [None] * qubits
    for op in ops:
        own = sorted([*op.qubits, *(qubit for qubit, _ in op.controls)])
        if len(own) == 1:
            waiting[own[0]].append(op)
            continue
        run = last[own[0]]
        if run and run is last[own[1]] and not (op.controls or run.ops[0].controls):
            run.ops.extend([*waiting[own[0]], *waiting[own[1]], op])
        else:
            runs += [Run((qubit,), waiting[qubit]) for qubit in own if waiting[qubit]]
            runs.append(run := Run(tuple(sorted(op.qubits)), [op]))
        for qubit in own:
            waiting[qubit], last[qubit] = [], run
    return runs + [Run((qubit,), ops) for qubit, ops in enumerate(waiting) if ops]


def _span(run: Run) -> range:
    own = [*run.qubits, *(qubit for qubit, _ in run.ops[0].controls)]
    return range(min(own), max(own) + 1)


def _bonds(runs: Sequence[Run], terms: Sequence[int], qubits: int) -> list[int]:
    bonds = [1] * qubits
    for run, count in zip(runs, terms, strict=True):
        for cut in _span(run)[1:]:
            bonds[cut] *= count
    return bonds


def _samples(runs: Sequence[Run], structure: Structure, sizes: tuple[int, int]) -> Iterator[Array]:
    """Yield the runs' matrices for random numbers. Generators are scaled to 1, since they may come in any unit."""

    def scaled(generator: bytes) -> bytes:
        entries = np.frombuffer(generator, complex)
        return bytes((entries / (np.linalg.norm(entries) or 1)).tobytes())

    exponents = [[(slot, scaled(generator)) for slot, generator in terms] for terms in structure.exponents]
    recipe, random = pair_matrices.recipe_of(runs, sizes[1], exponents, "complex128"), np.random.default_rng(0)
    for _ in range(_SAMPLES):
        entries = random.normal(size=(sizes[1], 2)) @ [1, 1j]
        entries[0] = 0  # as on every tape
        yield pair_matrices.matrices(recipe, random.normal(size=sizes[0]), entries)


class Sites:
    """The tables that turn the numbers of one circuit into its tensors."""

    def __init__(self, structure: Structure, runs: list[Run], sizes: tuple[int, int], dtype: str) -> None:
        self.qubits = structure.qubits
        self._is_controlled = np.array([bool(run.ops[0].controls) for run in runs], "int8")
        self._is_single = np.array([len(run.qubits) == 1 for run in runs])[:, None, None]
        self._recipe = pair_matrices.recipe_of(runs, sizes[1], structure.exponents, dtype)
        ranks = self._choose_bases(np.array([*map(self._by_qubit, _samples(runs, structure, sizes))]), dtype)
        operators = [self._operators(at, run, rank) for at, (run, rank) in enumerate(zip(runs, ranks, strict=True))]
        self.bond = max(_bonds(runs, [len(next(iter(x.values()))) for x in operators], self.qubits))
        self._groups = self._grouped(operators)

    def _by_qubit(self, gates: Array) -> Array:
        """Give each run a row for each entry on its first qubit. A controlled gate is the identity plus the rest."""
        one = np.outer(ONE, ONE).astype("int8")
        return gates.swapaxes(2, 3).reshape(-1, 4, 4) - self._is_controlled[:, None, None] * one

    def _choose_bases(self, samples: Array, dtype: str) -> list[int]:
        """Of each run, fix the operators on the qubit that needs fewer. Those on the other then carry the numbers."""
        samples = samples / np.maximum(np.abs(samples).max(axis=(2, 3), keepdims=True), EXACT)
        sides = np.array([np.concatenate(x, axis=-1) for x in (samples, samples.swapaxes(2, 3))])
        bases, weights, _ = np.linalg.svd(sides, full_matrices=False)
        ranks = np.maximum((weights > EXACT).sum(axis=-1), 1)
        self._fixes_first = (ranks[0] < ranks[1])[:, None, None]
        self._bases = np.where(self._fixes_first, *bases).swapaxes(1, 2).astype(dtype)
        return list(map(int, ranks.min(axis=0)))

    def _operators(self, at: int, run: Run, rank: int) -> dict[int, list[int]]:
        """Return, for each qubit that a run spans, the place in the table of its operator in each term."""
        first, controls = len(_CONSTANTS) + 8 * at, run.ops[0].controls
        found = {qubit: [_IDENTITY] * rank for qubit in _span(run)}
        found |= {qubit: [first + 4 * side + k for k in range(rank)] for side, qubit in enumerate(run.qubits)}
        found |= {qubit: [_PROJECTORS + value] * rank for qubit, value in controls}
        if len(run.qubits) == 1:
            found[run.qubits[0]] = [first]
        return {qubit: [_IDENTITY] * bool(controls) + own for qubit, own in found.items()}

    def _grouped(self, operators: list[dict[int, list[int]]]) -> list[tuple[list[int], list[Array]]]:
        """Return the qubits of each batch, and for each of its steps the operators by qubit, left and right term."""
        columns: list[list[Array]] = [[] for _ in range(self.qubits)]
        for by_qubit in operators:
            ends = min(by_qubit), max(by_qubit)
            for qubit, own in by_qubit.items():
                step = np.array([own]) if qubit == ends[0] else np.array([own]).T if qubit == ends[1] else np.diag(own)
                columns[qubit].append(step)
        alike = defaultdict(list)
        for qubit, column in enumerate(columns):
            alike[tuple(step.shape for step in column)].append(qubit)
        return [(own, [*map(np.array, zip(*(columns[q] for q in own), strict=True))]) for own in alike.values()]

    def _batches(self, angles: Array, entries: Array) -> list[Array]:
        xp = library(angles)
        gates = self._by_qubit(pair_matrices.matrices(self._recipe, angles, entries))
        varying = einsum("rki,rij->rkj", self._bases.conj(), xp.where(self._fixes_first, gates, gates.swapaxes(1, 2)))
        first, second = (
            xp.where(self._fixes_first, self._bases, varying),
            xp.where(self._fixes_first, varying, self._bases),
        )
        first = xp.where(self._is_single, gates[:, None, :, 0], first)
        table = xp.concatenate([_CONSTANTS.astype(gates.dtype), xp.stack([first, second], axis=1).reshape(-1, 2, 2)])
        batches = []
        for own, steps in self._groups:
            tensor = xp.asarray(np.tile([1, 0], (len(own), 1)).reshape(-1, 1, 2, 1), table.dtype)
            for step in steps:
                tensor = einsum("qlir,qaboi->qlaorb", tensor, take(table, step))
                tensor = tensor.reshape(len(own), math.prod(tensor.shape[1:3]), 2, -1)
            batches.append(tensor)
        return batches

    def padded(self, angles: Array, entries: Array) -> Array:
        """Return all tensors as one array, filled with zeros."""
        xp, parts = library(angles), self._batches(angles, entries)
        parts = [xp.pad(x, [(0, 0), (0, self.bond - x.shape[1]), (0, 0), (0, self.bond - x.shape[3])]) for x in parts]
        return take(xp.concatenate(parts), np.argsort([qubit for own, _ in self._groups for qubit in own]))

    def tensors(self, padded: Array) -> list[Array]:
        """Return the tensors with their own bonds."""
        rows = list(padded)
        for own, steps in self._groups:
            left, right = (math.prod(step.shape[axis] for step in steps) for axis in (1, 2))
            for qubit in own:
                rows[qubit] = rows[qubit][:left, :, :right]
        return rows


@functools.lru_cache(maxsize=16)
def sites_of(structure: Structure, sizes: tuple[int, int], dtype: str, bond: int) -> Sites | None:
    """Plan a circuit with so many angles and entries, if it starts from all qubits 0 and no bond exceeds `bond`."""
    if not structure.ops or any(len(op.qubits) > 2 for op in structure.ops):
        return None
    runs = _runs(structure.ops, structure.qubits)
    if max(_bonds(runs, [2] * len(runs), structure.qubits)) > bond:
        return None
    sites = Sites(structure, runs, sizes, dtype)
    return sites if sites.bond <= bond else None


def as_quvector(tensors: Sequence[Array]) -> Any:
    """The ends get nodes of their own, or TensorCircuit would take this for an MPS in canonical form."""
    nodes = [tc.gates.Gate(tc.backend.convert_to_tensor(tensor)) for tensor in tensors]
    first, last = (tc.gates.Gate(tc.backend.ones([1], tc.dtypestr)) for _ in range(2))
    for left, right in zip([first, *nodes], [*nodes, last], strict=True):
        left[len(left.edges) - 1] ^ right[0]
    return tc.quantum.QuVector([node[1] for node in nodes])
