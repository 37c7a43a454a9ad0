"""Runs a circuit that conserves the number of ones on the basis states with that number alone.

That needs an index table for each pair of qubits, and so takes far longer for each amplitude than the native engine.
It is therefore used only for a small sector: a few particles on many sites.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array, library, take
from ..circuit.gate_forms import FIXED, Form, is_close, on_pair
from ..circuit.observables import String
from ..circuit.tape import Op, Tape
from ..library_versions import parity
from .xla.reroll import repeat

NAME = "sector"
FEWEST_QUBITS = 14
# The full state must be this many times as large as the sector.
LEAST_SAVING = 200
MOST_TABLE_ENTRIES = 1 << 25

_ONES = np.array([0, 1, 1, 2])
_PARTNER = [0, 2, 1, 3]  # the only other state of a pair with as many ones


def _of_form(form: Form) -> tuple[Array, Array]:
    fixed, even, odd = form.parts
    return np.array([fixed, (even - 1j * odd) / 2, (even + 1j * odd) / 2, 0 * fixed]), form.rate * np.array(
        [0, 1, -1, 0]
    )


@functools.lru_cache(maxsize=4096)
def _terms(gate: Form | bytes) -> tuple[Array, Array] | None:
    """Write a gate as a sum of four matrices times exp(i rate angle). Return None unless each conserves the ones."""
    if isinstance(gate, Form):
        matrices, rates = _of_form(gate)
        matrices = np.array([on_pair(x, (0,)) for x in matrices]) if matrices.shape[-1] == 2 else matrices
        parts = matrices
    else:
        parts = np.frombuffer(gate, complex).reshape(1, 4, 4)
        if not is_close(parts[0], parts[0].conj().T):
            return None
        levels, vectors = np.linalg.eigh(parts[0])
        matrices, rates = np.einsum("ik,jk->kij", vectors, vectors.conj()), -levels
    if parts[:, _ONES[:, None] != _ONES].any():
        return None
    return np.stack([matrices[:, range(4), range(4)], matrices[:, range(4), _PARTNER] * (_ONES == 1)], axis=1), rates


def _gate_of(op: Op, exponents: Sequence[Any]) -> tuple[tuple[Array, Array] | None, int]:
    """Return the terms of an operation, and the slot of its angle."""
    if op.exponential and len(exponents[op.slot]) == 1:
        ((slot, generator),) = exponents[op.slot]
        return _terms(generator), slot
    return _terms(op.form) if op.form and not op.controls else None, op.slot


class Sector:
    """The basis states of a sector in ascending order, and the tables of one circuit on them."""

    def __init__(self, qubits: int, start: int, ops: Sequence[Op], gates: Sequence[Any]) -> None:
        sites = itertools.combinations(range(qubits), start.bit_count())
        self.basis = np.sort(np.array([sum(1 << site for site in own) for own in sites], "int32"))
        self.size, self._start = 1 << qubits, self.basis == start
        pairs = {pair: at for at, pair in enumerate(dict.fromkeys(op.qubits for op in ops))}
        masks = np.array([[1 << (qubits - 1 - pair[end]) for end in (0, -1)] for pair in pairs]).reshape(-1, 2, 1)
        first, second = (self.basis & masks[:, 0] > 0), (self.basis & masks[:, 1] > 0)
        self._rows = (2 * first + second).astype("int8")
        self._partners = self.places(self.basis ^ (first != second) * (masks[:, 0] | masks[:, 1]))[0]
        self._pairs = np.array([pairs[op.qubits] for op in ops], "int32")
        self._matrices, self._rates = (np.array([terms[part] for terms, _ in gates]) for part in (0, 1))
        self._slots = np.array([slot for _, slot in gates], "int32")

    def places(self, states: Array) -> tuple[Array, Array]:
        """Return where basis states stand in the sector, and whether they belong to it at all."""
        places = np.minimum(np.searchsorted(self.basis, states), len(self.basis) - 1).astype("int32")
        return places, self.basis[places] == states

    def amplitudes(self, angles: Array, dtype: str, start: Array | None) -> Array:
        xp, real = library(angles), np.finfo(dtype).dtype
        phases = xp.exp(1j * take(angles, self._slots)[:, None] * self._rates.astype(real))
        entries = (phases[:, :, None, None] * self._matrices.astype(dtype)).sum(axis=1)
        rows, partners = xp.asarray(self._rows), xp.asarray(self._partners)

        def apply(state: Array, gate: tuple[Array, Array]) -> tuple[Array, None]:
            # A choice among four numbers is quicker than indexing them, above all in the gradient.
            row = rows[gate[1]]
            own, other = (sum((row == k) * entry for k, entry in enumerate(part)) for part in gate[0])
            return own * state + other * take(state, partners[gate[1]]), None

        first = self._start if start is None else start[self.basis]
        return repeat(apply, xp.asarray(first, dtype), (entries, xp.asarray(self._pairs)))[0]

    def full_state(self, amplitudes: Array) -> Array:
        state = library(amplitudes).zeros(self.size, amplitudes.dtype)
        if library(state) is not np:
            return state.at[self.basis].set(amplitudes, unique_indices=True, indices_are_sorted=True)
        state[self.basis] = amplitudes
        return state

    def expectations(self, amplitudes: Array, strings: Sequence[String]) -> Array:
        flips, signs = np.array(strings, "int32").T[:, :, None]
        places, is_inside = self.places(self.basis ^ flips)
        weights = np.where(parity(self.basis & signs), -1, 1).astype("int8") * is_inside
        phases = np.array([1j**string.y_count for string in strings], amplitudes.dtype)
        return ((take(amplitudes, places).conj() * amplitudes * weights).sum(axis=1) * phases).real


@functools.lru_cache(maxsize=16)
def _sector_of(qubits: int, start: int, ops: tuple[Op, ...], exponents: tuple[Any, ...]) -> Sector | None:
    size = math.comb(qubits, start.bit_count())
    if not ops or size * LEAST_SAVING > 1 << qubits or size * len(ops) > MOST_TABLE_ENTRIES:
        return None
    gates = [_gate_of(op, exponents) for op in ops]
    return None if any(terms is None for terms, _ in gates) else Sector(qubits, start, ops, gates)


def sector_for(tape: Tape, inputs: Array | None) -> Sector | None:
    """Return a circuit's sector, if it has one and that is small. Without inputs, its first X gates set the start."""
    if inputs is None:
        flips = list(itertools.takewhile(lambda op: op.form is FIXED["x"] and not op.controls, tape.ops))
        start = functools.reduce(lambda bits, op: bits ^ 1 << (tape.qubits - 1 - op.qubits[0]), flips, 0)
        return _sector_of(tape.qubits, start, tuple(tape.ops[len(flips) :]), tuple(tape.exponents))
    # The gates are looked at first, since that is quicker than a pass over the state.
    if not tape.ops or any(_gate_of(op, tape.exponents)[0] is None for op in tape.ops):
        return None
    if not 0 < np.count_nonzero(inputs) * LEAST_SAVING <= inputs.size:
        return None
    ones, *others = {index.bit_count() for index in np.flatnonzero(inputs).tolist()}
    return None if others else _sector_of(tape.qubits, (1 << ones) - 1, tuple(tape.ops), tuple(tape.exponents))
