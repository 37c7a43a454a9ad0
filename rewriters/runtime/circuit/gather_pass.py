"""The gather pass: a function's angles are taken from their arrays at once, and its measurements made together.

By the time that a gate sees `theta=params[layer, i]`, the slice has been traced, and its gradient
would be a padded array of its own. `gathered` traces the function first, with placeholders where a
circuit needs its angles or measures, and fills those in before JAX differentiates or compiles.
"""

import contextvars
import functools
import numbers
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from ..arrays import Array, is_staging, is_traced
from ..engines.native.chunks import in_chunks
from ..jaxprs import calling
from ..library_versions import trace_state
from .jaxpr_sources import Sources

_GATHERING: contextvars.ContextVar[Any] = contextvars.ContextVar("the trace of a gathered function", default=None)

_PLAIN = jax.Array | np.ndarray | np.generic | numbers.Number | str

_PACK = core.Primitive("pack")
_PACK.def_abstract_eval(lambda *items, dtype: jax.core.ShapedArray((sum(item.size for item in items),), dtype))
_MEASURE = core.Primitive("measure")
_MEASURE.def_abstract_eval(lambda array, together, string, dtype: jax.core.ShapedArray((), dtype))


def current_trace() -> Any:
    return trace_state()


def _is_gathering() -> bool:
    """A scan or a gradient inside the function does not count, since nothing would fill its placeholders in."""
    return _GATHERING.get() is not None and bool(_GATHERING.get() == current_trace())


def pack(items: Sequence[Array], dtype: str, gather: bool) -> Array:
    """Join the numbers of these arrays into one flat array, which is of NumPy unless some are traced."""
    if not any(map(is_traced, items)):
        return np.concatenate([item.ravel() for item in items]).astype(dtype)
    if gather and _is_gathering():
        return _PACK.bind(*(x if is_traced(x) else x.astype(dtype) for x in items), dtype=np.dtype(dtype))
    return jnp.concatenate([item.ravel().astype(dtype) for item in items])


def measure(together: Callable[[Array, Any], Array], array: Array, string: Any, dtype: str) -> Array:
    """Call `together(array, strings)` for one string. A gathered function makes one such call for all."""
    if is_traced(array) and _is_gathering():
        return _MEASURE.bind(array, together=together, string=string, dtype=np.dtype(dtype))
    return together(array, [string]).astype(dtype).reshape(())


def _needed(jaxpr: Any) -> list[Any]:
    """Return the equations that are left once every pack reads from the source arrays."""
    sources, kept = Sources(jaxpr.eqns), []
    needed = {variable for variable in jaxpr.outvars if not isinstance(variable, core.Literal)}
    for equation in reversed(jaxpr.eqns):
        if equation.effects or not needed.isdisjoint(equation.outvars):
            if equation.primitive is _PACK:
                gathering = sources.gathering(equation.invars, equation.params["dtype"])
                equation = calling(equation, gathering, invars=gathering.needed)
            needed.update(variable for variable in equation.invars if not isinstance(variable, core.Literal))
            kept.append(equation)
    return kept[::-1]


def _measure_all(params: Any, strings: list[Any], array: Array) -> Sequence[Array]:
    return list(jnp.unstack(params["together"](array, strings).astype(params["dtype"])))


def _with_joint_measurements(equations: list[Any]) -> list[Any]:
    by_array = defaultdict(list)
    for equation in equations:
        if equation.primitive is _MEASURE:
            by_array[equation.invars[0], equation.params["together"]].append(equation)
    merged = []
    for equation in equations:
        if equation.primitive is not _MEASURE:
            merged.append(equation)
        elif group := by_array.pop((equation.invars[0], equation.params["together"]), None):
            function = functools.partial(_measure_all, equation.params, [x.params["string"] for x in group])
            merged.append(calling(equation, function, outvars=[x.outvars[0] for x in group]))
    return merged


def gathered(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function that builds circuits and returns numbers. This acts only while JAX traces to compile."""

    @functools.wraps(function)
    def gathering(*args: Any, **kwargs: Any) -> Any:
        if not is_staging():
            return function(*args, **kwargs)
        results = []

        def traced_leaves() -> list[Array]:
            _GATHERING.set(current_trace())
            results.append(function(*args, **kwargs))
            return list(filter(is_traced, jax.tree.leaves(results)))

        closed = contextvars.copy_context().run(jax.make_jaxpr(traced_leaves))
        if not all(isinstance(leaf, _PLAIN) for leaf in jax.tree.leaves(results)):
            return function(*args, **kwargs)  # an object, such as a circuit, may hold tracers of the ended trace
        jaxpr = closed.jaxpr.replace(eqns=_with_joint_measurements(_needed(closed.jaxpr)))
        values = iter(in_chunks(lambda: jax.core.eval_jaxpr(jaxpr, closed.consts)))
        return jax.tree.map(lambda leaf: next(values) if is_traced(leaf) else leaf, results[0])

    return gathering
