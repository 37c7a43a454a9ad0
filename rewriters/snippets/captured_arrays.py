import functools
from collections.abc import Callable
from typing import Any

import jax


def jit_passing_arrays(function: Any, least_size: int, static_argnums: Any = ()) -> Callable[..., Any]:
    """Like jit, but the large arrays that the function captures are arguments of the program, and not part of it."""
    static, programs = [static_argnums] if isinstance(static_argnums, int) else list(static_argnums), {}

    def build(*args: Any, **kwargs: Any) -> Any:
        closed, shapes = jax.make_jaxpr(function, static, return_shape=True)(*args, **kwargs)
        with jax.ensure_compile_time_eval():
            large = {i: jax.numpy.asarray(x) for i, x in enumerate(closed.consts) if x.size >= least_size}

        @jax.jit
        def run(large: Any, leaves: Any) -> Any:
            arrays = [large.get(i, x) for i, x in enumerate(closed.consts)]
            return jax.tree.structure(shapes).unflatten(jax.core.eval_jaxpr(closed.jaxpr, arrays, *leaves))

        return functools.partial(run, large)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = jax.tree.flatten(([x for i, x in enumerate(args) if i not in static], kwargs))
        key = structure, *map(jax.typeof, leaves), *((type(args[i]), args[i]) for i in static)
        if key not in programs:
            programs[key] = build(*args, **kwargs)
        return programs[key](leaves)

    return call
