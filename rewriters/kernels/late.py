import functools
from collections.abc import Callable
from typing import Any


def one_behind() -> Callable[..., None]:
    """A function that keeps an action, and runs the one that it kept before. Without an action it only does that."""
    waiting = None

    def later(action: Any = None, *args: Any) -> None:
        nonlocal waiting
        earlier, waiting = waiting, action and functools.partial(action, *args)
        if earlier:
            earlier()

    return later
