"""Products of a state with the Hermitian part of a sparse matrix, as JAX operations."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from ...arrays import Array, is_traced, take
from .reroll import repeat

# A constant matrix has all rows filled up to the longest, unless that would grow it by more than this.
MOST_GROWTH = 4


def coordinate_product(indices: Array, values: Array, state: Array) -> Array:
    """Multiply by any matrix in coordinate form. As in JAX, indices out of range are padding."""
    (rows, columns), state = jnp.reshape(indices, (-1, 2)).T, jnp.asarray(state)
    halves = jnp.where((rows < state.size) & (columns < state.size), values / 2, 0)
    product = jnp.zeros_like(state).at[rows].add(halves * state[columns])
    return product.at[columns].add(halves.conj() * state[rows])


def _table(indices: Array, values: Array, size: int) -> tuple[Array, Array] | None:
    """Return columns and values, by place in the row and by row."""
    is_entry = (indices < size).all(axis=1)
    rows = scipy.sparse.csr_array((values[is_entry], indices[is_entry].T), (size, size))
    rows = (rows + rows.conj().T).tocsr() / 2
    counts = np.diff(rows.indptr)
    if not 0 < counts.max() * len(counts) <= MOST_GROWTH * rows.nnz:
        return None
    present = np.arange(counts.max()) < counts[:, None]
    columns, entries = np.zeros(present.shape, "int32"), np.zeros(present.shape, values.dtype)
    columns[present], entries[present] = rows.indices, rows.data
    return columns.T.copy(), (entries if entries.imag.any() else entries.real).T.copy()


@jax.jit
def _table_product(table: tuple[Array, Array], state: Array) -> Array:
    return repeat(lambda total, row: (total + row[1] * take(state, row[0]), None), jnp.zeros_like(state), table)[0]


def hermitian_product(indices: Array, values: Array, size: int) -> Callable[[Array, Array, Array], Array]:
    table = None if is_traced(indices) or is_traced(values) else _table(np.asarray(indices), np.asarray(values), size)
    return coordinate_product if table is None else lambda indices, values, state: _table_product(table, state)
