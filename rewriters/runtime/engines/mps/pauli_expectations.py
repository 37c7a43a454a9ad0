"""Measures Pauli strings in an MPS whose tensors are padded to one shape. It need not be in canonical form."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ...arrays import Array, einsum, library, take
from ...circuit.gate_forms import ONE
from ...circuit.observables import PAULIS
from ..xla.reroll import repeat

Letters = tuple[tuple[int, str], ...]  # qubits in ascending order, each with its Pauli matrix


def _jit_unless_numpy(function: Callable[..., Array]) -> Callable[..., Array]:
    """Without a jit, an eager script would compile each scan anew in every call."""
    compiled = jax.jit(function)
    return functools.wraps(function)(lambda *arrays: (function if library(arrays[0]) is np else compiled)(*arrays))


def _advanced(environment: Array, bra: Array, ket: Array) -> Array:
    return einsum("kaib,kaic->kbc", bra.conj(), einsum("kad,kdic->kaic", environment, ket))


@_jit_unless_numpy
def with_environments(tensors: Array) -> Array:
    """Return, for each qubit, what the qubits to its left contract to, its two matrices, and the same for the right."""
    xp, bond = library(tensors), tensors.shape[1]
    both_ways = xp.stack([tensors, tensors[::-1].swapaxes(1, 3)], axis=1)
    start = np.zeros((2, bond, bond), tensors.dtype)
    start[:, 0, 0] = 1
    _, found = repeat(lambda before, pair: (_advanced(before, pair, pair), before), xp.asarray(start), both_ways)
    return xp.concatenate([found[:, :1], tensors.swapaxes(1, 2), found[::-1, 1:]], axis=1)


@_jit_unless_numpy
def _of_one_length(state: Array, qubits: Array, operators: Array) -> Array:
    """The qubits and their operators come by step and string."""
    xp, tensors = library(state), state[:, 1:3].swapaxes(1, 2)

    def step(environment: Array, row: Any) -> tuple[Array, None]:
        own = take(tensors, row[0])
        return _advanced(environment, own, (row[1][:, None, :, :, None] * own[:, :, None]).sum(axis=3)), None

    last, _ = repeat(step, take(state[:, 0], qubits[0]), (xp.asarray(qubits), operators), rolled=len(qubits) > 2)
    return (last * take(state[:, 3], qubits[-1])).sum(axis=(1, 2)).real


def expectations(state: Array, strings: Sequence[Letters]) -> Array:
    """`state` is what `with_environments` gives. Lengths are rounded up to powers of two, so that few loops compile."""
    count, by_length, values = len(state), defaultdict(list), []
    for at, string in enumerate(strings):
        by_length[min(count, 1 << max(1, (string[-1][0] - string[0][0]).bit_length())) if string else 1].append(at)
    for length, own in by_length.items():
        starts = [min(strings[at][0][0] if strings[at] else 0, count - length) for at in own]
        operators = np.tile(ONE.astype(state.dtype), (length, len(own), 1, 1))
        for column, (at, start) in enumerate(zip(own, starts, strict=True)):
            for qubit, letter in strings[at]:
                operators[qubit - start, column] = PAULIS[letter]
        values.append(_of_one_length(state, np.add.outer(np.arange(length), starts), operators))
    return take(library(state).concatenate(values), np.argsort([at for own in by_length.values() for at in own]))
