"""The expectation of a sparse matrix H, by one product that also gives the gradient, 2 H state."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tensorcircuit as tc

from ..arrays import Array, is_traced
from ..engines.sector import Sector
from ..engines.xla import engine as xla
from .pure_state import MOST_QUBITS, CompiledCircuit
from .recorder import as_tensor

Product = Callable[[Array, Array, Array], Array]

# What engines have prepared for constant matrices: by the identity of a matrix's values, and by how it is used.
_PREPARED: dict[int, dict[Any, tuple[Array, Product]]] = {}


def _overlap(bra: Array, ket: Array) -> Array:
    return (bra.real * ket.real + bra.imag * ket.imag).sum()


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _expectation(product: Product, indices: Array, values: Array, state: Array) -> Array:
    return _overlap(product(indices, values, state), state)


def _derivative(product: Product, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (indices, _, state), (_, of_values, of_state) = primals, tangents
    applied = product(*primals)
    value = _overlap(applied, state)
    change = jnp.zeros_like(value)
    if not isinstance(of_state, jax.custom_derivatives.SymbolicZero):
        change += 2 * _overlap(applied, of_state)
    if indices is not None and not isinstance(of_values, jax.custom_derivatives.SymbolicZero):
        bra, ket = (jnp.asarray(state).at[index].get(mode="fill", fill_value=0) for index in indices.T)
        change += (bra.conj() * of_values * ket).real.sum()
    return value, change


_expectation.defjvp(_derivative, symbolic_zeros=True)


def _constant_product(engine: Any, matrix: Any, sector: Sector | None) -> Product:
    """JAX's arrays never change, but a script may give its matrix other ones."""
    if id(matrix.data) not in _PREPARED:
        weakref.finalize(matrix.data, _PREPARED.pop, id(matrix.data))
    prepared, use = _PREPARED.setdefault(id(matrix.data), {}), (sector or engine.NAME, tc.dtypestr, matrix.shape)
    if use not in prepared or prepared[use][0] is not matrix.indices:
        indices, values = np.asarray(matrix.indices), np.array(matrix.data, tc.dtypestr)
        if sector:
            places, is_inside = sector.places(indices)
            indices, values = places[is_inside.all(axis=1)], values[is_inside.all(axis=1)]
            product = xla.hermitian_product(indices, values, len(sector.basis))
        else:
            product = engine.hermitian_product(indices, values, matrix.shape[0])
        prepared[use] = matrix.indices, lambda _, __, state: product(indices, values, state)
    return prepared[use][1]


def adjoint_expectation(c: Any, hamiltonian: Any) -> Array:
    """Replace `operator_expectation` of `tc.templates.measurements`, which still serves all other cases."""
    is_coordinate_form = type(hamiltonian).__name__ == "BCOO" and hamiltonian.n_sparse == 2
    if not (
        isinstance(c, CompiledCircuit)
        and c._nqubits <= MOST_QUBITS
        and is_coordinate_form
        and hamiltonian.shape == (2**c._nqubits,) * 2
        and hamiltonian.indices.dtype in (np.int32, np.int64)
        and np.result_type(hamiltonian.dtype, tc.dtypestr) == tc.dtypestr
    ):
        return tc.templates.measurements.operator_expectation(c, hamiltonian)
    engine, indices, values = c._engine(), hamiltonian.indices, hamiltonian.data
    if all(isinstance(x, jax.Array) and not is_traced(x) for x in (indices, values)):
        sector = c._sector()
        state = as_tensor(c._in_sector(sector)) if sector else c.state()
        return _expectation(_constant_product(engine, hamiltonian, sector), None, None, state)
    values = values.astype(tc.dtypestr)
    return _expectation(engine.hermitian_product(indices, values, hamiltonian.shape[0]), indices, values, c.state())
