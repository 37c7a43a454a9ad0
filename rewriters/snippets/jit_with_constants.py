import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def jit_with_constants(function: Any, constant: tuple[int, ...], static_argnums: Any = ()) -> Callable[..., Any]:
    """Like jit, but built for the first values of the `constant` arguments. Other values get the general program."""
    general = jax.jit(function, static_argnums=static_argnums)
    first: list[object] = []

    def special(*args: Any, **kwargs: Any) -> Any:
        # What depends on the constants alone is computed now, once.
        with jax.ensure_compile_time_eval():
            values = dict(zip(constant, jax.tree.map(jax.numpy.asarray, first), strict=True))
            return function(*(values.get(index, x) for index, x in enumerate(args)), **kwargs)

    def is_same(old: Any, new: Any) -> bool:
        return old is new or (jax.typeof(old) == jax.typeof(new) and np.array_equal(old, new))

    compiled = jax.jit(special, static_argnums=static_argnums)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = [args[index] for index in constant if index < len(args)]
        leaves, structure = jax.tree.flatten(given)
        if len(given) == len(constant) and not any(isinstance(x, jax.core.Tracer) for x in leaves):
            first[:] = first or jax.tree.map(lambda x: x.copy() if isinstance(x, np.ndarray) else x, given)
            if structure == jax.tree.structure(first) and all(map(is_same, jax.tree.leaves(first), leaves)):
                return compiled(*(None if index in constant else x for index, x in enumerate(args)), **kwargs)
        return general(*args, **kwargs)

    return call
