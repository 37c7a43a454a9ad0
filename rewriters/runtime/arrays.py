"""The few array operations that differ between JAX and NumPy, so that one code serves both."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .library_versions import parity, take_in_bounds, trace_state

Array = Any

# For more columns of a step's matrix product, BLAS starts threads.
# On a busy machine these wait a hundred times as long as they work.
COLUMNS = 128


def is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)


def is_tracing() -> bool:
    """Return whether the caller runs under a transform of JAX's."""
    current = trace_state()
    with jax.core.eval_context():
        return bool(current != trace_state())


def is_staging() -> bool:
    """Return whether JAX is tracing the caller in order to compile it, which it is not under vmap or grad alone."""
    return is_tracing() and is_traced(jax.device_put(np.float32(0)))


def untraced(value: Any) -> Any:
    """Return the constant behind a tracer, or else the value. Under jit, even `tc.gates.z().tensor` is traced."""
    if not is_traced(value) or not hasattr(value, "get_const"):
        return value
    constant, maker = value.get_const(), getattr(value, "parent", None)
    if constant is None and value.dtype.kind == "c" and str(getattr(maker, "primitive", "")) == "convert_element_type":
        constant = next(iter(getattr(maker, "in_tracers", ())), None)
    constant = untraced(constant)
    return value if constant is None or is_traced(constant) else np.asarray(constant).astype(value.dtype)


def library(array: Array) -> Any:
    """Return `jax.numpy` or `numpy`, whichever the array belongs to."""
    return jnp if isinstance(array, jax.Array) else np


def take(array: Array, index: Array) -> Array:
    """Index an array with indices that are known to be in range."""
    if library(array) is np:
        return array[index]
    return take_in_bounds(array, index)


def padded(rows: Sequence[Sequence[object]], dtype: str, length: int = 1) -> Array:
    """Join rows of any length into one array, filled with zeros."""
    table = np.zeros((len(rows), max([length, *map(len, rows)])), dtype)
    for at, row in enumerate(rows):
        table[at, : len(row)] = row
    return table


def padded_to(array: Array, size: int) -> Array:
    """Extend the last axis with zeros."""
    missing = size - array.shape[-1]
    return library(array).pad(array, [*[(0, 0)] * (array.ndim - 1), (0, missing)]) if missing else array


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


def einsum(subscripts: str, left: Array, right: Array) -> Array:
    if library(left) is np and library(right) is np:
        return np.einsum(subscripts, left, right, optimize=True)
    return jnp.einsum(subscripts, left, right, precision="highest")


def signs(bits: int, masks: Array, dtype: Any) -> Array:
    """Return, for each index of so many bits and each mask, -1 if an odd number of masked bits are set, else 1."""
    xp = library(masks)
    odd = parity(xp.arange(1 << bits, dtype="int32")[:, None] & masks)
    return 1 - 2 * odd.astype(dtype)


def sign_factors(size: int, masks: Array, dtype: Any) -> tuple[Array, Array]:
    """Return `signs` for the high and the low half of an index, so that their product is never stored."""
    bits = size.bit_length() - 1
    low = (bits + 1) // 2
    return signs(bits - low, masks >> low, dtype), signs(low, masks, dtype)


def signed_sums(values: Array, masks: Array) -> Array:
    """Sum the values once for each mask, with its signs."""
    high, low = sign_factors(values.size, masks, values.dtype)
    return (matmul(values.reshape(len(high), -1), low) * high).sum(axis=0)


def choose(condition: Array, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    if library(condition) is np:
        return (if_true if condition else if_false)(*operands)
    return jax.lax.cond(condition, if_true, if_false, *operands)
