import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import tensorcircuit as tc


def on_numpy(function: Callable[..., Any], convert: bool = True) -> Callable[..., Any]:
    """Runs a function on TensorCircuit's NumPy back end, which compiles nothing, and converts its arrays back."""

    def to_numpy(value: Any) -> Any:
        return jax.device_get(value) if any(isinstance(x, jax.Array) for x in jax.tree.leaves(value)) else value

    def to_jax(leaf: Any) -> Any:
        if hasattr(leaf, "tocoo"):
            return tc.backend.coo_sparse_matrix_from_numpy(leaf.tocoo())
        return jax.device_put(leaf) if isinstance(leaf, np.ndarray | np.generic) else leaf

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        leaves = jax.tree.leaves((args, kwargs, jax.device_put(0)))
        if tc.backend.name != "jax" or any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return function(*args, **kwargs)
        tc.set_backend("numpy")
        try:
            result = function(*map(to_numpy, args), **{name: to_numpy(x) for name, x in kwargs.items()})
        finally:
            tc.set_backend("jax")
        return jax.tree.map(to_jax, result) if convert else result

    return run
