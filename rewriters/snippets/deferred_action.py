import copy
import functools
from collections.abc import Callable
from typing import Any

import jax


def one_behind() -> Callable[..., None]:
    """Return a function that keeps an action, and runs the one that it kept before. Without an action it only runs."""
    waiting = None

    def later(action: Any = None, *args: Any) -> None:
        nonlocal waiting
        # Anything but a JAX array may change before its turn.
        kept = [x if isinstance(x, jax.Array) else copy.deepcopy(x) for x in args]
        earlier, waiting = waiting, action and functools.partial(action, *kept)
        if earlier:
            earlier()

    return later
