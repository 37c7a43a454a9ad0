from typing import Any

import jax
import numpy as np


def in_blocks(array: Any) -> Any:
    """Index like the array, which is cut into its blocks once instead of being sliced for each."""

    class Nested:
        def __getitem__(self, index: Any) -> Any:
            item = array
            for at in index if isinstance(index, tuple) else [index]:
                item = item[at]
            return item

    if isinstance(array, list | tuple):  # the script's `p[a][b]` has become `p[a, b]`
        return Nested()
    if not isinstance(array, jax.core.Tracer):
        return array
    numbers, cuts = np.arange(array.size).reshape(array.shape), {}

    class Blocks:
        def __getitem__(self, index: Any) -> Any:
            try:
                wanted = numbers[index]
            except (IndexError, TypeError):  # a traced index, or one that JAX clamps
                return array[index]
            size = wanted.size
            if not size or wanted.min() % size or (np.diff(wanted.ravel()) != 1).any():
                return array[index]
            if wanted.shape not in cuts:
                rows = array.ravel()[: array.size // size * size].reshape(-1, *wanted.shape)
                # The barrier keeps XLA from fusing the gradients of all gates into one huge kernel.
                cuts[wanted.shape] = jax.lax.optimization_barrier(jax.numpy.unstack(rows))
            return cuts[wanted.shape][wanted.min() // size]

    return Blocks()
