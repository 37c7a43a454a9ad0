"""The memory pass: gradients that do not keep a state for every step."""

import functools
import math
from typing import Any

import jax

from ...arrays import Array
from . import apply_step
from .apply_step import Row
from .reroll import repeat

# Up to so many bytes, a state is kept for each step; beyond, for every few steps.
STORED_BYTES = 64 << 20


def plain(state: Array, rows: Row, rolled: bool) -> Array:
    """Run the steps with JAX's own differentiation, which works in forward mode and to any order."""
    return repeat(lambda state, row: (apply_step.forward(state, row), None), state, rows, rolled)[0]


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _undoing(state: Array, rows: Row, rolled: bool) -> Array:
    """Run unitary steps. The gradient undoes them from the last state, and needs no other."""
    return plain(state, rows, rolled)


def _keep_last(state: Array, rows: Row, rolled: bool) -> tuple[Array, Any]:
    last = plain(state, rows, rolled)
    return last, (last, rows)


def _walk_back(rolled: bool, kept: Any, cotangent: Array) -> tuple[Array, Row]:
    last, rows = kept
    (_, cotangent), (of_matrices, of_angles) = repeat(
        apply_step.backward, (last, cotangent), rows, rolled, reverse=True
    )
    return cotangent, Row(of_matrices, of_angles, jax.tree.map(lambda _: None, rows.moves))


_undoing.defvjp(_keep_last, _walk_back)


@jax.custom_vjp
def _onward(state: Array, row: Row) -> Array:
    """JAX would differentiate this into a scatter, which is several times slower than the inverse permutation."""
    return apply_step.onward(state, row)


_onward.defvjp(
    lambda state, row: (apply_step.onward(state, row), row),
    lambda row, cotangent: (*apply_step.back(row, cotangent), None),
)


def _step(state: Array, row: Row) -> tuple[Array, None]:
    return apply_step.forward(state, row, _onward), None


def _checkpointed(state: Array, rows: Row, rolled: bool) -> Array:
    """Run any steps. The gradient keeps about twice as many states as the square root of their number."""
    step, count = jax.checkpoint(_step, prevent_cse=not rolled), len(rows.matrix)
    length = math.isqrt(count)
    whole = count - count % length
    chunks = jax.tree.map(lambda column: column[:whole].reshape(-1, length, *column.shape[1:]), rows)
    chunk = jax.checkpoint(lambda state, rows: repeat(step, state, rows, rolled))
    state, _ = repeat(chunk, state, chunks)
    return repeat(step, state, jax.tree.map(lambda x: x[whole:], rows), rolled)[0] if whole < count else state


def general(state: Array, rows: Row, rolled: bool) -> Array:
    if not _fits(state, rows):
        return _checkpointed(state, rows, rolled)
    return repeat(jax.checkpoint(_step, prevent_cse=False) if rolled else _step, state, rows, rolled)[0]


def unitary(state: Array, rows: Row, rolled: bool) -> Array:
    """Without a loop, keeping the states is quicker than undoing the steps."""
    return (_undoing if rolled or not _fits(state, rows) else general)(state, rows, rolled)


def _fits(state: Array, rows: Row) -> bool:
    return bool(len(rows.matrix) * state.size * state.dtype.itemsize <= STORED_BYTES)
