"""Ends a script as Python would, but leaves room for the harness between the exit handlers and the very end."""

import atexit
import threading
from collections.abc import Callable
from typing import Any

_postponed: list[Callable[[], object]] = []


def postpone_jax_exit() -> None:
    """Keep JAX's exit handler, which closes its back ends, until the functions have been replayed."""
    register = atexit.register

    def postponing(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not str(getattr(function, "__module__", "")).startswith("jax."):
            return register(function, *args, **kwargs)
        _postponed.append(lambda: register(function, *args, **kwargs))
        return function

    vars(atexit)["register"] = postponing


def run_exit_handlers() -> None:
    """Wait for the script's threads, and call what it has registered with `atexit`."""
    vars(threading)["_shutdown"]()
    atexit._run_exitfuncs()


def let_go(hooks: object) -> None:
    """Drop the script's objects, so that the interpreter closes their files just as it would without the harness."""
    for register in _postponed:
        register()
    for observer in vars(hooks).values():
        for value in getattr(observer, "__dict__", {}).values():
            if isinstance(value, list | dict | set):
                value.clear()
