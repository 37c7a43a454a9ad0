"""The reroll pass: since all steps have one shape, any circuit is one loop, however irregular its layers."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .arrays import library


def repeat(
    body: Callable[[Any, Any], tuple[Any, Any]], carry: Any, rows: Any, rolled: bool = True, reverse: bool = False
) -> tuple[Any, Any]:
    """`jax.lax.scan`, also for NumPy. A single row is not worth a loop."""
    columns, structure = jax.tree.flatten(rows)
    if library(columns[0]) is not np:
        return jax.lax.scan(body, carry, rows, reverse=reverse, unroll=not rolled or len(columns[0]) == 1)
    results = []
    for row in zip(*columns, strict=True):
        carry, result = body(carry, structure.unflatten(row))
        results.append(result)
    return carry, np.array(results)
