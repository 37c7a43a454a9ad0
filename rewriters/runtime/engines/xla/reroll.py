"""The reroll pass: since all steps have one shape, any circuit is one loop, however irregular its layers."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ...arrays import library


def repeat(
    body: Callable[[Any, Any], tuple[Any, Any]], carry: Any, rows: Any, rolled: bool = True, reverse: bool = False
) -> tuple[Any, Any]:
    """Do what `jax.lax.scan` does, also for NumPy. A single row is not worth a loop."""
    columns, structure = jax.tree.flatten(rows)
    xp, count = library(columns[0]), len(columns[0])
    if xp is not np and rolled and count > 1:
        return jax.lax.scan(body, carry, rows, reverse=reverse)
    results = [None] * count
    for at in reversed(range(count)) if reverse else range(count):
        carry, results[at] = body(carry, structure.unflatten([column[at] for column in columns]))
    return carry, jax.tree.map(lambda *column: xp.stack(column), *results)
