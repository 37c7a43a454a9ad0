from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def padded(function: Callable[..., Any], mapped: tuple[int, ...], size: int) -> Callable[..., Any]:
    """A vmap whose short batch is filled up with its last row, since another length would be compiled anew."""

    def call(*args: Any) -> Any:
        lengths = {len(leaf) for leaf in jax.tree.leaves([args[index] for index in mapped])}
        if len(lengths) != 1 or not 0 < (length := min(lengths)) < size:
            return function(*args)
        rows = np.minimum(np.arange(size), length - 1)
        full = (jax.tree.map(lambda leaf: leaf[rows], x) if index in mapped else x for index, x in enumerate(args))
        return jax.tree.map(lambda leaf: leaf[:length], function(*full))

    return call
