"""The few array operations that differ between JAX and NumPy, so that one code serves both."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = Any

# For more columns of a step's matrix product, BLAS starts threads.
# On a busy machine these wait a hundred times as long as they work.
COLUMNS = 128


def is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)


def library(array: Array) -> Any:
    return jnp if isinstance(array, jax.Array) else np


def take(array: Array, index: Array) -> Array:
    if library(array) is np:
        return array[index]
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def unfolded(table: Array) -> Array:
    """Keeps XLA from computing with a constant while it compiles, which is far slower than doing so in each run."""
    return table if library(table) is np else jax.lax.optimization_barrier(table)


def matmul(left: Array, right: Array) -> Array:
    if library(right) is not np:
        # By default a GPU would round the factors to about three digits.
        return jnp.matmul(left, right, precision="highest")
    if left.ndim == right.ndim == 2 and right.shape[1] % COLUMNS == 0 and left.size <= 32 * 32:
        pieces = right.reshape(len(right), -1, COLUMNS).swapaxes(0, 1)
        product = np.empty((len(left), len(pieces), COLUMNS), np.result_type(left, right))
        return np.matmul(left, pieces, out=product.swapaxes(0, 1)).swapaxes(0, 1).reshape(len(left), -1)
    return left @ right


def signs(bits: int, masks: Array, dtype: Any) -> Array:
    """By index of so many bits and by mask, -1 where an odd number of the masked bits are set."""
    xp = library(masks)
    odd = xp.bitwise_count(xp.arange(1 << bits, dtype="int32")[:, None] & masks) & 1
    return 1 - 2 * odd.astype(dtype)


def sign_factors(size: int, masks: Array, dtype: Any) -> tuple[Array, Array]:
    """`signs` for the high and for the low half of an index: their product is never stored."""
    bits = size.bit_length() - 1
    low = (bits + 1) // 2
    return signs(bits - low, masks >> low, dtype), signs(low, masks, dtype)


def signed_sums(values: Array, masks: Array) -> Array:
    """For each mask, the sum of the values with its signs."""
    high, low = sign_factors(values.size, masks, values.dtype)
    return (matmul(values.reshape(len(high), -1), low) * high).sum(axis=0)


def choose(condition: Array, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    if library(condition) is np:
        return (if_true if condition else if_false)(*operands)
    return jax.lax.cond(condition, if_true, if_false, *operands)
