from typing import Any

import jax
import jax.numpy as jnp


def widened(tree: Any, *dtypes: str | None) -> Any:
    """The same numbers, each array in at least its dtype of these, so that a jit sees one signature."""

    def widen(leaf: Any, dtype: str | None) -> Any:
        if dtype is None or (getattr(leaf, "dtype", None) == dtype and not getattr(leaf, "weak_type", False)):
            return leaf
        return jnp.asarray(leaf, jnp.result_type(leaf, dtype))

    leaves, structure = jax.tree.flatten(tree)
    return structure.unflatten(list(map(widen, leaves, dtypes))) if len(leaves) == len(dtypes) else tree
