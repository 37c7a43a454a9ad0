"""Multiples and sums of sparse matrices, which are applied term by term and never formed."""

import dataclasses
import functools
import operator
import weakref
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .ell_matrix import Rows, is_constant, is_large_square, rows_of


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class MatrixSum:
    """A sum of multiples of matrices. Under `+`, `-`, `*`, `/` and `@` it gives what the dense matrix would."""

    terms: tuple[tuple[Any, Any], ...]  # a factor, and Rows or a dense matrix

    __array_ufunc__ = None  # so that NumPy leaves the arithmetic to this class

    def dense(self) -> Any:
        return _total([factor * (x.dense() if isinstance(x, Rows) else x) for factor, x in self.terms])

    def __add__(self, other: Any) -> Any:
        if isinstance(other, MatrixSum):
            terms: dict[int, tuple[Any, Any]] = {}
            for factor, x in self.terms + other.terms:
                terms[id(x)] = (terms[id(x)][0] + factor if id(x) in terms else factor), x
            return MatrixSum(tuple(terms.values()))
        if _is_plain(other) and other.shape == self.terms[0][1].shape:
            return MatrixSum((*self.terms, (1, other)))
        return self if isinstance(other, int | float) and other == 0 else self.dense() + other

    __radd__ = __add__

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, MatrixSum) or np.ndim(other):
            return self.dense() * dense(other)
        return MatrixSum(tuple((other * factor, matrix) for factor, matrix in self.terms))

    def __rmul__(self, other: Any) -> Any:
        return other * self.dense() if np.ndim(other) else self * other

    def __truediv__(self, other: Any) -> Any:
        return self * (1 / dense(other))

    def __rtruediv__(self, other: Any) -> Any:
        return other / self.dense()

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __matmul__(self, other: Any) -> Any:
        other = dense(other)
        if not (_is_plain(other) and other.ndim in (1, 2)):
            return self.dense() @ other
        return _total([factor * (x.times(other) if isinstance(x, Rows) else x @ other) for factor, x in self.terms])

    def __rmatmul__(self, other: Any) -> Any:
        if not (_is_plain(other) and other.ndim in (1, 2)):
            return other @ self.dense()
        return _total([factor * (x.after(other) if isinstance(x, Rows) else other @ x) for factor, x in self.terms])

    def dot(self, other: Any) -> Any:
        return self @ other if _is_plain(other) and other.ndim in (1, 2) else self.dense().dot(dense(other))


def _is_plain(value: Any) -> bool:
    return type(value) is np.ndarray or isinstance(value, jax.Array)


def _total(items: list[Any]) -> Any:
    return functools.reduce(operator.add, items)


def dense(value: Any) -> Any:
    return value.dense() if isinstance(value, MatrixSum) else value


def product(multiply: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """Return `multiply(left, right)`, where that is the `dot` or `matmul` of NumPy, JAX or a back end."""
    if not (isinstance(left, MatrixSum) and _is_plain(right) and right.ndim in (1, 2)):
        return multiply(dense(left), dense(right))
    is_numpys = multiply in (np.dot, np.matmul) or getattr(getattr(multiply, "__self__", None), "name", "") == "numpy"
    return (np if is_numpys else jax.numpy).asarray(left @ right)


_KNOWN: dict[int, Rows | None] = {}


def sparse(value: Any) -> Any:
    """A MatrixSum if this is a constant matrix that is mostly zeros, and otherwise the value itself.

    Each matrix is taken apart once, and so must not be changed in place afterwards.
    """
    if not (is_constant(value) and is_large_square(value.shape)):
        return value
    if id(value) not in _KNOWN:
        _KNOWN[id(value)] = rows_of(value)
        weakref.finalize(value, _KNOWN.pop, id(value))
    return value if _KNOWN[id(value)] is None else MatrixSum(((1, _KNOWN[id(value)]),))
