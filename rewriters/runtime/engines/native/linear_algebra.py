"""What entropies need, in the native engine. cpp/overlaps.h and cpp/eigenvalues.h explain the methods."""

import jax.numpy as jnp

from ...arrays import Array, matmul, padded_to
from .library import Library
from .operation import Operation


class Eigenvalues(Operation):
    """Maps a flat complex matrix to what `jax.numpy.linalg.eigvalsh` gives."""

    def __init__(self, native: Library, size: int) -> None:
        self._native, self._size = native, size
        self.outputs = [((size,), native.real)]

    def run(self, depth: int, matrix: Array) -> list[Array]:
        return self._native.call("eigenvalues", [matrix], [(self._size, self._native.real)])

    def in_jax(self, matrix: Array) -> list[Array]:
        return [jnp.linalg.eigvalsh(matrix.reshape(self._size, -1))]


class Overlaps(Operation):
    """Maps a flat complex matrix to its product with its adjoint."""

    def __init__(self, native: Library, rows: int, columns: int) -> None:
        self._native, self._rows, self._columns = native, rows, columns
        self.outputs = [((rows, rows), native.complex)]

    def run(self, depth: int, matrix: Array) -> list[Array]:
        batch, rows, lanes = matrix.shape[:-1], self._rows, 1 << self._native.lane_bits
        padded = padded_to(matrix.reshape(*batch, rows, -1), -(-self._columns // lanes) * lanes).reshape(*batch, -1)
        (product,) = self._native.call("overlaps", [padded], [(rows * rows, self._native.complex)])
        return [product.reshape(*batch, rows, rows)]

    def in_jax(self, matrix: Array) -> list[Array]:
        matrix = matrix.reshape(self._rows, -1)
        return [matmul(matrix, matrix.conj().T)]
