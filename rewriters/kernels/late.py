from collections.abc import Callable
from typing import Any


def one_behind() -> Callable[..., None]:
    """A function that keeps an action, and runs the one that it kept before. Without an action it only does that."""
    waiting: list[Any] = []

    def later(*action: Any) -> None:
        earlier, waiting[:] = list(waiting), action
        if earlier:
            earlier[0](*earlier[1:])

    return later
