from collections.abc import Callable
from typing import Any

import jax


def joined_in_blocks(join: Callable[..., Any]) -> Callable[..., Any]:
    """A stack or a concatenation that takes 128 arrays at a time, since JAX would compile for all of them at once."""

    def call(arrays: Any, *args: Any, **options: Any) -> Any:
        if type(arrays) not in (list, tuple) or len(arrays) <= 128 or not isinstance(arrays[0], jax.Array):
            return join(arrays, *args, **options)
        blocks = [join(arrays[start : start + 128], *args, **options) for start in range(0, len(arrays), 128)]
        if join.__name__ != "stack":
            return call(blocks, *args, **options)
        return joined_in_blocks(jax.numpy.concatenate)(blocks, args[0] if args else options.get("axis", 0))

    return call
