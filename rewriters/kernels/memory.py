"""The memory pass: gradients that do not keep a state for every step."""

import functools
import math
from typing import Any

import jax

from . import steps
from .arrays import Array
from .layout import Moves
from .reroll import repeat
from .steps import Row

# Up to so many bytes, a state is kept for each step; beyond, for every few steps.
STORED_BYTES = 64 << 20


def plain(state: Array, rows: Row, rolled: bool) -> Array:
    """Left to JAX's own differentiation, so it works in forward mode and to any order."""
    return repeat(lambda state, row: (steps.forward(state, row), None), state, rows, rolled)[0]


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def undoing(state: Array, rows: Row, rolled: bool) -> Array:
    """For unitary steps: the gradient walks back from the last state, and needs no other."""
    return plain(state, rows, rolled)


def _keep_last(state: Array, rows: Row, rolled: bool) -> tuple[Array, Any]:
    last = plain(state, rows, rolled)
    return last, (last, rows)


def _walk_back(rolled: bool, kept: Any, cotangent: Array) -> tuple[Array, Row]:
    last, rows = kept
    (_, cotangent), (of_matrices, of_angles) = repeat(steps.backward, (last, cotangent), rows, rolled, reverse=True)
    return cotangent, Row(of_matrices, of_angles, jax.tree.map(lambda _: None, rows.moves))


undoing.defvjp(_keep_last, _walk_back)


@jax.custom_vjp
def _permuted(state: Array, moves: Moves) -> Array:
    """JAX would differentiate this into a scatter, which is several times slower than the inverse permutation."""
    return steps.permuted(state, moves.onward)


_permuted.defvjp(
    lambda state, moves: (steps.permuted(state, moves.onward), moves.back),
    lambda back, cotangent: (steps.permuted(cotangent, back), None),
)


def checkpointed(state: Array, rows: Row, rolled: bool) -> Array:
    """For any steps: of a long circuit, the gradient keeps about twice the square root of their number."""
    step = jax.checkpoint(lambda state, row: (steps.forward(state, row, _permuted), None), prevent_cse=not rolled)
    count = len(rows.matrix)
    if count * state.size * state.dtype.itemsize > STORED_BYTES:
        length = math.isqrt(count)
        whole = count - count % length
        stretches = jax.tree.map(lambda column: column[:whole].reshape(-1, length, *column.shape[1:]), rows)
        stretch = jax.checkpoint(lambda state, rows: repeat(step, state, rows, rolled), prevent_cse=False)
        state, _ = repeat(stretch, state, stretches)
        rows = jax.tree.map(lambda column: column[whole:], rows)
    return repeat(step, state, rows, rolled)[0] if len(rows.matrix) else state
