"""Products of a state with the Hermitian part of a sparse matrix, in the native engine."""

from typing import Any

import numpy as np

from ...arrays import Array, padded_to
from ..xla.sparse import coordinate_product
from .library import Library
from .observables import RUN_BITS, padded_qubits, segment_bits
from .operation import Operation
from .plan_format import FlipGroup, ObservablePlan, packed

# A matrix is kept as tables if those need at most so many multiplications for each of its entries.
MOST_GROWTH = 8


class CoordinateProduct(Operation):
    """Maps the indices of a matrix (row and column in turn), its values and a state to the product."""

    def __init__(self, native: Library, size: int) -> None:
        self._native, self._size = native, size
        self.outputs = [((size,), native.complex)]

    def run(self, depth: int, *operands: Array) -> list[Array]:
        return self._native.call("coordinate_product", operands, [(self._size, self._native.complex)])

    def in_jax(self, indices: Array, values: Array, state: Array) -> list[Array]:
        return [coordinate_product(indices, values, state)]


class TableProduct(Operation):
    """Maps a state to its product with a constant matrix that has few distinct `row ^ column`, as Pauli sums do."""

    def __init__(self, native: Library, indices: Array, values: Array, size: int) -> None:
        self._native, self._indices, self._values, self._size = native, indices, values, size
        qubits = padded_qubits(size.bit_length() - 1, native.lane_bits)
        self._padded_size = 1 << qubits
        groups, tables, length = [], [np.zeros(0, native.real)], 0
        for flip, weights in _weights_by_flip(indices, values, self._padded_size):
            mask, table = _compressed(weights.astype(native.real), native.lane_bits + RUN_BITS)
            groups.append(FlipGroup(flip, mask, length))
            tables.append(table)
            length += table.size
        self._tables = np.concatenate(tables)
        self._plan = packed(ObservablePlan(qubits, segment_bits(qubits, native.lane_bits), length, groups))
        self.outputs = [((size,), native.complex)]

    @staticmethod
    def suits(indices: Array, size: int) -> bool:
        is_valid = len(indices) and indices.min() >= 0 and indices.max() < size
        work = is_valid and np.count_nonzero(np.bincount(indices[:, 0] ^ indices[:, 1])) * size
        return bool(is_valid and work <= min(MOST_GROWTH * len(indices), 1 << 28))

    def run(self, depth: int, state: Array) -> list[Array]:
        inputs = [self._plan, self._tables, padded_to(state, self._padded_size)]
        (product,) = self._native.call("table_product", inputs, [(self._padded_size, self._native.complex)])
        return [product[..., : self._size]]

    def in_jax(self, state: Array) -> list[Array]:
        return [coordinate_product(self._indices, self._values, state)]


def _weights_by_flip(indices: Array, values: Array, size: int) -> Any:
    """Yield each flip of the state's real numbers, with the weight of number j ^ flip in number j of the product."""
    flips = indices[:, 0] ^ indices[:, 1]
    order = np.argsort(flips, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(flips[order])) + 1):
        flip, diagonal = int(flips[members[0]]), np.zeros(size, values.dtype)
        np.add.at(diagonal, indices[members, 0], values[members])
        diagonal = (diagonal + diagonal[np.arange(size) ^ flip].conj()) / 2
        if diagonal.real.any():
            yield flip << 1, np.repeat(diagonal.real, 2)
        if diagonal.imag.any():
            yield flip << 1 | 1, np.stack([-diagonal.imag, diagonal.imag], axis=1).ravel()


def _compressed(weights: Array, kept_bits: int) -> tuple[int, Array]:
    """Drop the index bits on which the weights do not depend. Return the mask of the others, and the table."""
    mask = weights.size - 1
    for bit in reversed(range(kept_bits, mask.bit_length())):
        halves = weights.reshape(-1, 2, 1 << bit)
        if np.array_equal(halves[:, 0], halves[:, 1]):
            mask, weights = mask & ~(1 << bit), halves[:, 0]
    return mask, weights.ravel()
