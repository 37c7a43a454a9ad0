"""Calls Linux where Python has no function of its own."""

import ctypes
import functools
import os

_libc = functools.cache(lambda: ctypes.CDLL(None, use_errno=True))


def call(function: str, *args: int | bytes | None) -> int:
    """Call a function of the C library, and raise OSError if it fails."""
    result = getattr(_libc(), function)(*(ctypes.c_long(x) if isinstance(x, int) else x for x in args))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return int(result)


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)
