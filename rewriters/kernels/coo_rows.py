"""JAX multiplies by a COO matrix with one scattered addition for each entry. Rows of equal length need none."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.sparse import BCOO

# Filling the rows up to the longest may multiply the entries by this much.
MOST_PADDING = 3


class _Gathering:
    def __init__(self, columns: Any, values: Any) -> None:
        self.columns, self.values = columns, values

    def __matmul__(self, vectors: Any) -> Any:
        entries = jnp.asarray(vectors).at[self.columns].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return ((self.values[..., None] if entries.ndim == 3 else self.values) * entries).sum(axis=0)


def _by_rows(matrix: Any) -> Any:
    is_plain = isinstance(matrix, BCOO) and matrix.ndim == matrix.n_sparse == 2
    if not is_plain or isinstance(matrix.indices, jax.core.Tracer):
        return matrix
    indices = np.asarray(matrix.indices)
    # JAX marks unused entries by an index beyond the shape.
    used = np.flatnonzero((indices < matrix.shape).all(axis=1))
    counts = np.bincount(indices[used, 0], minlength=matrix.shape[0])
    if not 0 < counts.max() * len(counts) <= MOST_PADDING * len(used):
        return matrix
    present = np.arange(counts.max()) < counts[:, None]
    places = np.zeros(present.shape, "int32")
    places[present] = used[np.argsort(indices[used, 0], kind="stable")]
    columns = np.where(present, indices[places, 1], 0).astype("int32")
    return _Gathering(columns.T, jnp.where(present.T, matrix.data[places.T], 0))


def by_rows(hamiltonian: Callable[..., Any]) -> Callable[..., Any]:
    """For a function whose result is only ever applied with `@`. Any result but a COO matrix passes unchanged."""

    @functools.wraps(hamiltonian)
    def gathering(*args: Any, **kwargs: Any) -> Any:
        # The places of the entries do not depend on the time, so they are worked out now, and not in each step.
        with jax.ensure_compile_time_eval():
            return _by_rows(hamiltonian(*args, **kwargs))

    return gathering
