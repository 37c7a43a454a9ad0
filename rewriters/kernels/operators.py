"""The expectation of a constant sparse matrix, with 2 H state as its gradient."""

import weakref
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
import tensorcircuit as tc

from .arrays import Array, is_traced, take
from .reroll import repeat

# All rows are filled up to the longest; a matrix that this would grow by more is left to TensorCircuit.
MOST_GROWTH = 4

_TABLES: dict[int, tuple[Array, Array] | None] = {}


def _table(matrix: Any) -> tuple[Array, Array] | None:
    """Columns and values, by place in the row and by row. Only the Hermitian part adds to a real expectation."""
    rows = scipy.sparse.csr_array((np.asarray(matrix.data), np.asarray(matrix.indices).T), matrix.shape)
    rows = (rows + rows.conj().T).tocsr() / 2
    counts = np.diff(rows.indptr)
    if not 0 < counts.max() * len(counts) <= MOST_GROWTH * rows.nnz:
        return None
    present = np.arange(counts.max()) < counts[:, None]
    columns, values = np.zeros(present.shape, "int32"), np.zeros(present.shape, rows.dtype)
    columns[present], values[present] = rows.indices, rows.data
    return columns.T.copy(), (values if values.imag.any() else values.real).T.copy()


def _product(state: Array, table: tuple[Array, Array]) -> Array:
    return repeat(lambda total, row: (total + row[1] * take(state, row[0]), None), jnp.zeros_like(state), table)[0]


def _overlap(bra: Array, ket: Array) -> Array:
    return (bra.real * ket.real + bra.imag * ket.imag).sum()


@jax.custom_jvp
def _expectation(state: Array, table: tuple[Array, Array]) -> Array:
    return _overlap(_product(state, table), state)


@_expectation.defjvp
def _derivative(primals: Any, tangents: Any) -> tuple[Array, Array]:
    product = _product(*primals)
    return _overlap(product, primals[0]), 2 * _overlap(product, tangents[0])


def adjoint_expectation(c: Any, hamiltonian: Any) -> Array:
    """`operator_expectation` of `tc.templates.measurements`."""
    is_constant = type(hamiltonian).__name__ == "BCOO" and not any(map(is_traced, jax.tree.leaves(hamiltonian)))
    if is_constant and id(hamiltonian) not in _TABLES:
        _TABLES[id(hamiltonian)] = _table(hamiltonian)
        weakref.finalize(hamiltonian, _TABLES.pop, id(hamiltonian))
    if not is_constant or (table := _TABLES[id(hamiltonian)]) is None:
        return tc.templates.measurements.operator_expectation(c, hamiltonian)
    state = c.state()
    values = table[1].astype(state.dtype if np.iscomplexobj(table[1]) else np.finfo(state.dtype).dtype)
    return _compiled(state, (table[0], values))


_compiled = jax.jit(_expectation)
