"""The observables pass: the expectations of many Pauli strings, with one pass for all that flip the same qubits.

On the real and imaginary parts of a state, a Pauli string is a symmetric permutation with signs. So
the derivative of its expectation is 2 (P state) . change, and the gradient of any weighted sum of
expectations is 2 H state, without differentiating through the product.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from .arrays import Array, library, signed_sums, take
from .layout import padded
from .reroll import repeat

# The bits that a string flips, the bits that give its sign, and its overall sign.
String = tuple[int, int, int]

# The time of one pass over the state, in strings that share it.
PASS_COST = 40


class _Table(NamedTuple):
    flips: Array  # by pass
    masks: Array  # by pass and string
    places: Array  # by string, in the flattened masks
    factors: Array


def string_of(letters: dict[int, str], qubits: int) -> String:
    x, y, z = (sum(1 << (qubits - 1 - qubit) for qubit in letters if letters[qubit] == letter) for letter in "xyz")
    # An odd number of Y exchanges the real and the imaginary parts, which the highest bit tells apart.
    exchange = (y.bit_count() % 2) << qubits
    return x | y | exchange, y | z | exchange, (-1) ** (y.bit_count() // 2)


@functools.lru_cache(maxsize=1024)
def _table(strings: tuple[String, ...]) -> _Table:
    groups = defaultdict(list)
    for at, (flip, _, _) in enumerate(strings):
        groups[flip].append(at)
    sizes = [len(group) for group in groups.values()]
    width = min(set(sizes), key=lambda width: sum(-(-size // width) for size in sizes) * (PASS_COST + width))
    passes = [group[start : start + width] for group in groups.values() for start in range(0, len(group), width)]
    places = {at: row * width + column for row, members in enumerate(passes) for column, at in enumerate(members)}
    return _Table(
        flips=np.array([strings[members[0]][0] for members in passes], "int32"),
        masks=padded([[strings[at][1] for at in members] for members in passes], "int32"),
        places=np.array([places[at] for at in range(len(strings))], "int32"),
        factors=np.array([factor for _, _, factor in strings], "int8"),
    )


def _overlaps(bra: Array, ket: Array, table: _Table) -> Array:
    xp = library(bra)

    def one_pass(_: None, row: tuple[Array, Array]) -> tuple[None, Array]:
        return None, signed_sums(take(bra, xp.arange(bra.size, dtype="int32") ^ row[0]) * ket, row[1])

    # Otherwise a gradient would keep the flipped state of every pass.
    body = one_pass if xp is np else jax.checkpoint(one_pass, prevent_cse=False)
    return take(repeat(body, None, (table.flips, table.masks))[1].ravel(), table.places) * table.factors


@jax.custom_jvp
def _expectations(state: Array, table: _Table) -> Array:
    return _overlaps(state, state, table)


@_expectations.defjvp
def _derivative(primals: tuple[Array, _Table], tangents: tuple[Array, _Table]) -> tuple[Array, Array]:
    state, table = primals
    return _expectations(state, table), 2 * _overlaps(state, tangents[0], table)


_compiled = jax.jit(_expectations)


def expectations(state: Array, strings: Sequence[String]) -> Array:
    table = _table(tuple(strings))
    return _overlaps(state, state, table) if library(state) is np else _compiled(state, table)


def of_matrices(state: Array, factors: Sequence[tuple[Array, tuple[int, ...]]]) -> Array:
    """The expectation of a product of matrices on distinct qubits, in a complex state of NumPy's."""
    ket = state.reshape([2] * (state.size.bit_length() - 1))
    for matrix, qubits in factors:
        front = np.moveaxis(ket, qubits, range(len(qubits)))
        square = np.asarray(matrix).astype(state.dtype).reshape(1 << len(qubits), -1)
        ket = np.moveaxis((square @ front.reshape(len(square), -1)).reshape(ket.shape), range(len(qubits)), qubits)
    return np.asarray((state.conj() * ket.ravel()).sum())
