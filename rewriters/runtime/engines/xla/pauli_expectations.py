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

from ...arrays import Array, library, padded, signed_sums, take
from ...circuit.observables import String
from .apply_step import as_parts
from .reroll import repeat

# The time of one pass over the state, in strings that share it.
PASS_COST = 40


class _Table(NamedTuple):
    flips: Array  # by pass
    masks: Array  # by pass and string
    places: Array  # by string, in the flattened masks
    factors: Array


def _on_parts(string: String, size: int) -> tuple[int, int, int]:
    """Return the index bits that a string flips, those that give its sign, and its overall sign."""
    # An odd number of Y exchanges the real and the imaginary parts, which the highest bit tells apart.
    exchange = size if string.y_count % 2 else 0
    return string.flips | exchange, string.signs | exchange, (-1) ** (string.y_count // 2)


@functools.lru_cache(maxsize=1024)
def _table(given: tuple[String, ...], size: int) -> _Table:
    strings = [_on_parts(string, size) for string in given]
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
    # The overlaps are linear in the ket, but an older JAX transposes only a scan that it has differentiated itself.
    _, change = jax.jvp(lambda ket: _overlaps(state, ket, table), (state,), (tangents[0],))
    return _expectations(state, table), 2 * change


_compiled = jax.jit(_expectations)


def expectations(state: Array, strings: Sequence[String]) -> Array:
    table, parts = _table(tuple(strings), state.size), as_parts(state)
    return _overlaps(parts, parts, table) if library(state) is np else _compiled(parts, table)
