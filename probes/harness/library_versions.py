"""All that differs, for the harness, between the versions of Python and JAX on which it runs."""

import importlib
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any


def qualified_name(code: CodeType) -> str:
    """Python 3.10 knows only the last part."""
    return getattr(code, "co_qualname", code.co_name)


def jaxprs_in(params: dict[str, Any]) -> Iterator[Any]:
    """JAX 0.10 moved this from `jax.core` to `jax.extend.core`."""
    find = getattr(importlib.import_module("jax.extend.core"), "jaxprs_in_params", None)
    yield from (find or sys.modules["jax"].core.jaxprs_in_params)(params)


def is_compiled_by_jax(function: Any) -> bool:
    """Tell a result of `jax.jit` or `jax.pmap`. The latter had a class of its own, and is now a plain function."""
    if type(function) is FunctionType:
        return function.__code__.co_filename.endswith("jax/_src/pmap.py") and hasattr(function, "lower")
    return type(function).__name__ in ("PjitFunction", "PmapFunction")
