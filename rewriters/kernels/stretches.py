import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np


def in_stretches(step: Callable[..., Any], carry: Any, carried: Any, rows: Iterable[Any], size: int) -> Iterator[Any]:
    """Yield step(*carry, *row) for each row, scanning `size` steps at a time. The results `carried` are fed back."""

    def advance(carry: Any, row: Any) -> Any:
        result = step(*carry, *row)
        return (result,) if carried is None else tuple(result[index] for index in carried), result

    def types(tree: Any) -> Any:
        return jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype), jax.eval_shape(lambda x: x, tree))

    scan = jax.jit(lambda carry, columns: jax.lax.scan(advance, carry, columns, length=size))
    rows, fits = iter(rows), False
    while batch := list(itertools.islice(rows, size)):
        # The last stretch is filled up, since another length would be compiled anew.
        columns = list(zip(*batch, *batch[-1:] * (size - len(batch)), strict=True))
        is_even = all(len(set(map(np.shape, column))) == 1 for column in columns)
        arrays = [np.array(column) for column in columns if is_even]
        fits = is_even and (fits or types(jax.eval_shape(advance, carry, [x[0] for x in arrays])[0]) == types(carry))
        if fits:
            carry, results = scan(carry, arrays)
            leaves, structure = jax.tree.flatten(jax.device_get(results))
            yield from map(structure.unflatten, itertools.islice(zip(*leaves, strict=True), len(batch)))
        else:  # a scan needs the same shapes and dtypes in each step
            for row in batch:
                carry, result = advance(carry, row)
                yield result
