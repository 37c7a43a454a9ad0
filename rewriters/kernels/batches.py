import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np


def in_batches(function: Callable[..., Any], rows: Iterable[tuple[Any, ...]], size: int) -> Iterator[Any]:
    """Yield function(*row) for each row, computing `size` of them at a time."""

    def is_traced(tree: Any) -> bool:
        return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))

    def stack(*column: Any) -> Any:
        return jax.numpy.stack(column) if is_traced(column[0]) else np.array(column)

    rows, length = iter(rows), 0
    while batch := list(itertools.islice(rows, size)):
        # The last batch is filled up, since another length would be compiled anew.
        length = length or len(batch)
        results = jax.vmap(function)(*jax.tree.map(stack, *batch, *batch[-1:] * (length - len(batch))))
        columns, structure = jax.tree.flatten(results if is_traced(results) else jax.tree.map(np.array, results))
        for index in range(len(batch)):
            yield structure.unflatten([column[index] for column in columns])
