"""Hooks that do nothing, for instrumented code that the runtime runs on whole arrays.

The runtime lets such code see no other builtins than its own. Without these it would fall back to the plain loop in
every observed trial, and the code that users then run would never have been verified.
"""

import contextlib
import operator
from types import SimpleNamespace
from typing import Any

from .instrument import HOOKS


def _first(value: Any, *_: Any) -> Any:
    return value


def _second(_: int, value: Any, *__: Any) -> Any:
    return value


def add_to(functions: Any) -> None:
    functions.BUILTINS[HOOKS] = SimpleNamespace(
        **dict.fromkeys(["asserted", "note_seed", "for_seed"], _first),
        **dict.fromkeys(["iterate", "padded", "callee", "looping"], _second),
        repeat=lambda _: contextlib.nullcontext(_first),
        formatted=format,
        modulo=operator.mod,
    )
