"""The native engine, as the recorder sees it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ...arrays import Array, is_traced, library
from ...circuit.observables import String
from ...circuit.options import Passes
from ...circuit.tape import Evolution, Tape
from .evolution import evolve_for, numbers_of
from .library import Library, library_for
from .linear_algebra import Eigenvalues, Overlaps
from .observables import Expectations
from .operation import Operation
from .sparse import CoordinateProduct, TableProduct
from .trajectory import Collapse, Site, segments

NAME = "native"
# Up to so many qubits, a circuit without traced numbers runs while JAX traces, and its state becomes a constant.
CONSTANT_UP_TO = 12

_collapse = functools.lru_cache(maxsize=1024)(Collapse)
_eigenvalues, _overlaps = functools.cache(Eigenvalues), functools.cache(Overlaps)
_expectations = functools.lru_cache(maxsize=1024)(Expectations)
_coordinate_product = functools.cache(CoordinateProduct)


def can_run(tape: Tape, dtype: str, passes: Passes, with_jax: bool) -> bool:
    return passes.native and is_available(dtype, with_jax)


def is_available(dtype: Any, with_jax: bool) -> bool:
    # Inside shard_map, JAX tracks on which devices each array differs, and the engine's calls do not tell it.
    if with_jax and (jax.default_backend() != "cpu" or jax.sharding.get_abstract_mesh().manual_axes):
        return False
    # JAX may be held to single precision while TensorCircuit asks for double.
    return (not with_jax or jax.dtypes.canonicalize_dtype(dtype) == dtype) and library_for(dtype) is not None


def _library(dtype: Any) -> Library:
    found = library_for(dtype)
    assert found is not None
    return found


def _outputs(operation: Operation, *operands: Array) -> Sequence[Array]:
    """NumPy arrays give NumPy arrays, also while JAX traces."""
    on_numpy = all(library(operand) is np for operand in operands)
    return operation.run(0, *operands) if on_numpy else operation(*operands)


def _call(operation: Operation, *operands: Array) -> Array:
    return _outputs(operation, *operands)[0]


def trajectory(evolution: Evolution, passes: Passes, with_jax: bool) -> tuple[Array, Array]:
    """Run a circuit with jumps. Return its final state, and which operator its last jump has picked."""
    structure, _, entries, state, jumps = evolution
    assert jumps is not None
    native, places = _library(entries.dtype), (op.qubits for op in structure.ops if op.jump)
    sites = [Site(x, int(jumps.counts[at]), int(jumps.entries[at, 0, 0, 0]), at) for at, x in enumerate(places)]
    for gates, row in segments(structure, sites):
        if gates.ops or state is None:
            state = final_state(evolution._replace(structure=gates, start=state, jumps=None), passes, with_jax)
        if row:
            draws = jumps.draws.astype(native.real)
            state, picks, _ = _outputs(_collapse(native, structure.qubits, row), entries, draws, state)
    return state, picks[-1].astype("int32")


def final_state(evolution: Evolution, passes: Passes, with_jax: bool) -> Array:
    if evolution.jumps:
        return trajectory(evolution, passes, with_jax)[0]
    layout, numbers = numbers_of(evolution)
    start = () if evolution.start is None else (evolution.start,)
    evolve = evolve_for(_library(numbers.dtype), evolution.structure, layout, bool(start))
    if with_jax and evolution.structure.qubits > CONSTANT_UP_TO:
        return evolve(numbers, *start)[0]
    return _call(evolve, numbers, *start)


def expectations(state: Array, strings: Sequence[String]) -> Array:
    return _call(_expectations(_library(state.dtype), state.size.bit_length() - 1, tuple(strings)), state)


def eigenvalues(matrices: Array) -> Array:
    *batch, size, _ = matrices.shape
    return _eigenvalues(_library(matrices.dtype), size)(matrices.reshape(*batch, size * size), depth=len(batch))[0]


def overlaps(matrix: Array) -> Array:
    return _overlaps(_library(matrix.dtype), *matrix.shape)(matrix.ravel())[0]


def hermitian_product(indices: Array, values: Array, size: int) -> Callable[[Array, Array, Array], Array]:
    native = _library(values.dtype)
    if not (is_traced(indices) or is_traced(values)) and TableProduct.suits(np.asarray(indices), size):
        tables = TableProduct(native, np.asarray(indices), np.asarray(values), size)
        return lambda indices, values, state: _call(tables, state)
    return lambda indices, values, state: _call(_coordinate_product(native, size), indices.reshape(-1), values, state)
