"""A dense matrix that is mostly zeros, as its diagonal and rows of equal length."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from ..library_versions import take_in_bounds

# A smaller matrix stays in the processor's cache, where the dense product is as fast.
FEWEST_ROWS = 64
# Fetching an amplitude by its index costs about as much as this many entries of a dense product.
COST_OF_ENTRY = 6


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    diagonal: Any  # in the matrix's own dtype, which so decides that of a product
    columns: Any  # of the other entries, by place in the row and by row
    values: Any

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.diagonal), len(self.diagonal)

    @functools.cached_property
    def _compressed(self) -> Any:
        rows = np.indices(self.columns.shape)[1].ravel()
        others = scipy.sparse.csr_array((self.values.ravel(), (rows, self.columns.ravel())), self.shape)
        return others + scipy.sparse.diags_array(self.diagonal, dtype=None)

    def _stays_on_numpy(self, vectors: Any) -> bool:
        return isinstance(self.diagonal, np.ndarray) and isinstance(vectors, np.ndarray)

    def times(self, vectors: Any) -> Any:
        """Return `matrix @ vectors`, for a vector or a matrix."""
        return self._compressed @ vectors if self._stays_on_numpy(vectors) else _gathered(self, vectors)

    def after(self, vectors: Any) -> Any:
        """Return `vectors @ matrix`."""
        return vectors @ self._compressed if self._stays_on_numpy(vectors) else _scattered(self, vectors)

    def dense(self) -> Any:
        if isinstance(self.diagonal, np.ndarray):
            return self._compressed.toarray()
        return jnp.diag(self.diagonal).at[jnp.arange(len(self.diagonal)), self.columns].add(self.values)


@jax.jit
def _gathered(rows: Rows, vectors: Any) -> Any:
    each = (..., None) if vectors.ndim == 2 else ...
    product = rows.diagonal[each] * vectors
    if len(rows.columns):
        others = take_in_bounds(vectors, rows.columns)
        product += (rows.values[each] * others).sum(axis=0)
    return product


@jax.jit
def _scattered(rows: Rows, vectors: Any) -> Any:
    return (vectors * rows.diagonal).at[..., rows.columns].add(vectors[..., None, :] * rows.values)


def is_constant(value: Any) -> bool:
    """Return whether a value is a concrete array of numbers, and no subclass such as `np.matrix`."""
    is_array = type(value) is np.ndarray or (isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer))
    return is_array and jnp.issubdtype(value.dtype, jnp.number)


def is_large_square(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and shape[0] == shape[1] >= FEWEST_ROWS


def rows_of(matrix: Any) -> Rows | None:
    """Return the rows of a constant square matrix, or None unless it is sparse enough to gain."""
    entries = np.asarray(matrix)
    is_filled = entries != 0
    np.fill_diagonal(is_filled, False)
    counts = np.count_nonzero(is_filled, axis=1)
    if counts.max() * COST_OF_ENTRY > len(entries):
        return None
    filled = np.divmod(np.flatnonzero(is_filled), len(entries))
    present = np.arange(counts.max()) < counts[:, None]
    columns, values = np.zeros(present.shape, "int32"), np.zeros(present.shape, entries.dtype)
    columns[present], values[present] = filled[1], entries[filled]
    rows = Rows(entries.diagonal().copy(), columns.T.copy(), (values if values.imag.any() else values.real).T.copy())
    with jax.ensure_compile_time_eval():
        return rows if entries is matrix else jax.device_put(rows)
