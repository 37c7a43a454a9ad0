"""Exponentials of multiples of one Hermitian matrix, from one eigendecomposition."""

import collections
import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

# A product of a few factors is off by a few roundings.
ROUNDINGS = 8
# Enough for the parts of a Trotter step; each holds two dense matrices.
MOST_KEPT = 4


class _Spectrum(NamedTuple):
    matrix: Any
    largest: int  # where its largest entry is
    values: Any
    vectors: Any


_KEPT: collections.deque[_Spectrum] = collections.deque(maxlen=MOST_KEPT)


def _agree(matrix: Any, other: Any, largest: int) -> bool:
    rounding = np.finfo(np.result_type(matrix, np.float32)).eps * abs(matrix.flat[largest])
    return bool(np.abs(matrix - other).max() <= ROUNDINGS * rounding)


def _spectrum(matrix: Any) -> tuple[Any, Any] | None:
    """Return eigenvalues and orthonormal eigenvectors, if the matrix is a multiple of a Hermitian one."""
    for known in (x for x in _KEPT if x.matrix.shape == matrix.shape):
        ratio = complex(matrix.flat[known.largest]) / complex(known.matrix.flat[known.largest])
        if _agree(matrix, ratio * known.matrix, known.largest):
            return ratio * known.values, known.vectors
    wide = matrix.astype(complex)
    largest = int(np.abs(wide).argmax())
    if not (np.isfinite(wide).all() and (square := wide.flat[largest] * wide.T.flat[largest])):
        return None
    phase = np.sqrt(square / abs(square))
    hermitian = wide / phase
    if not _agree(matrix, phase * hermitian.conj().T, largest):
        return None
    values, vectors = np.linalg.eigh(hermitian if hermitian.imag.any() else hermitian.real)
    _KEPT.appendleft(_Spectrum(wide, largest, phase * values, vectors.astype(complex)))
    return _KEPT[0].values, _KEPT[0].vectors


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray or isinstance(value, jax.Array)


def exponential(expm: Callable[[Any], Any], *factors: Any, on: Any = None) -> Any:
    """`expm` of the product of the factors, applied to `on` if that is given.

    Unless they are numbers and one constant multiple of a Hermitian matrix, `expm` itself computes it.
    """
    numbers = [x for x in factors if np.isscalar(x) or (_is_array(x) and x.ndim == 0)]
    matrices = [x for x in factors if _is_array(x) and x.ndim == 2 and not isinstance(x, jax.core.Tracer)]
    fits = len(matrices) == 1 == len(factors) - len(numbers) and matrices[0].shape[0] == matrices[0].shape[1] > 0
    applies = on is None or (_is_array(on) and on.ndim in (1, 2))
    if not (fits and applies and (spectrum := _spectrum(np.asarray(matrices[0])))):
        result = expm(functools.reduce(operator.mul, factors))
        return result if on is None else result @ on

    # NumPy needs no compile, and so computes whatever is not traced.
    xp: Any = jnp if any(isinstance(x, jax.core.Tracer) for x in (*numbers, on)) else np
    is_jax = "jax" in expm.__module__ or isinstance(on, jax.Array)
    dtype = (jnp if is_jax else np).result_type(*factors, 1.0, *([] if on is None else [on]))
    values, vectors = spectrum
    weights = xp.exp(functools.reduce(operator.mul, map(xp.asarray, numbers), values))
    matmul = np.matmul if xp is np else functools.partial(jnp.matmul, precision="highest")
    if on is None:
        result = matmul(vectors * weights, vectors.conj().T)
    else:
        result = matmul(vectors, (weights * matmul(xp.asarray(on).T.conj(), vectors).conj()).T)
    result = (result if np.issubdtype(dtype, np.complexfloating) else result.real).astype(dtype)
    return jax.device_put(result) if is_jax and xp is np else result
