"""Compiles an eager `cond`, `scan` or loop once, although its functions are new objects on every call.

Each call is traced, as it is by JAX. The trace is then split into its structure and its numbers. Calls of one
structure share a compiled program, which takes the numbers as arguments.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax

from ..arrays import is_tracing
from .program_cache import evaluate, program_for, structure_of


def compiled_once(control_flow: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function such as `jax.lax.cond`, so that eager calls with the same operations share one program."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if is_tracing() or jax.config.jax_disable_jit:
            return control_flow(*args, **kwargs)
        closed, shapes = jax.make_jaxpr(lambda: control_flow(*args, **kwargs), return_shape=True)()
        numbers: list[Any] = []
        key = compiled_once, structure_of(closed, numbers)
        program = program_for(key, lambda: jax.jit(functools.partial(evaluate, closed)))
        return jax.tree.structure(shapes).unflatten(program(numbers))

    return call
