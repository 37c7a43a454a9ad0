"""A jit that computes each branch of a noisy circuit once.

A random number that only picks a Kraus operator matters only through the side of each threshold on
which it lies. The traced function shows which arrays are used in that way alone. Those sides, and
all other arguments bit for bit, name the result.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

# Results are kept up to so many bytes; an array takes about ENTRY_BYTES beyond its numbers.
KEPT_BYTES = 128 << 20
ENTRY_BYTES = 1024
# Positions travel through the function as floats, and single precision counts exactly up to here.
MOST_POSITIONS = 1 << 24

_SELECTING = frozenset(
    "reshape squeeze slice dynamic_slice gather broadcast_in_dim concatenate split stack unstack transpose rev".split()
)
_NUMBERS = (np.ndarray, np.generic, float, jax.Array)


def _selects(equation: Any) -> bool:
    if equation.primitive.name != "convert_element_type":
        return equation.primitive.name in _SELECTING
    before, after = equation.invars[0].aval.dtype, equation.outvars[0].aval.dtype
    return bool(after.kind == "f" and after.itemsize >= before.itemsize)


def _comparisons(jaxpr: Any, arrays: list[Any]) -> tuple[list[list[Any]], set[Any]]:
    """Return each selection from the arrays with the threshold that it meets, and the arrays used otherwise."""
    # For all that depends on the arrays: those that reach it other than through a comparison.
    reached: dict[Any, set[Any]] = {x: {x} for x in arrays}
    selections = {x for x in arrays if x.aval.dtype in (np.float32, np.float64)}
    differences: dict[Any, list[Any]] = {}
    pairs: list[list[Any]] = []

    def depends(variable: Any) -> bool:
        return not isinstance(variable, core.Literal) and variable in reached

    for equation in jaxpr.eqns:
        name, moving = equation.primitive.name, list(filter(depends, equation.invars))
        if not moving:
            continue
        fixed = [x for x in equation.invars if not depends(x)]
        is_selection = selections.issuperset(moving)
        pair = moving + fixed if is_selection and len(moving) == 1 else None
        compared = differences.get(moving[0]) if name == "sign" else pair if name in ("lt", "le", "gt", "ge") else None
        pairs += [compared] if compared else []
        reached |= dict.fromkeys(equation.outvars, set() if compared else set().union(*(reached[x] for x in moving)))
        if pair and name == "sub":
            differences[equation.outvars[0]] = pair
        if is_selection and _selects(equation) and all(x.aval.dtype.kind in "iu" for x in fixed):
            selections.update(equation.outvars)
    return pairs, set().union(*(reached[x] for x in jaxpr.outvars if depends(x)))


def _thresholds(jitted: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, Any, Any] | None:
    """Return positions in the arrays' numbers, their thresholds, and by array whether it is used otherwise."""
    outer = jax.make_jaxpr(lambda: jitted(*args, **kwargs))()
    values = dict(zip(outer.jaxpr.constvars, outer.consts, strict=True))
    call = outer.jaxpr.eqns[-1]
    closed, given = call.params["jaxpr"], [x.val if isinstance(x, core.Literal) else values[x] for x in call.invars]
    arrays = [x for x in jax.tree.leaves((args, kwargs)) if isinstance(x, jax.Array) and x.ndim]
    places = [at for array in arrays for at, x in enumerate(given) if x is array]
    pairs, others = _comparisons(closed.jaxpr, [closed.jaxpr.invars[at] for at in places])
    start = 0
    for at in places:
        if given[at].dtype.kind == "f":
            given[at] = np.arange(start, start + given[at].size, dtype=given[at].dtype).reshape(given[at].shape)
        start += given[at].size
    if closed.effects or not pairs or start > MOST_POSITIONS:
        return None
    front = closed.jaxpr.replace(outvars=[x for pair in pairs for x in pair])
    found = iter(jax.core.eval_jaxpr(front, closed.consts, *given))
    columns = zip(*(jnp.broadcast_arrays(*pair) for pair in zip(found, found, strict=True)), strict=True)
    positions, bounds = (jnp.concatenate([x.ravel() for x in column]) for column in columns)
    return positions.astype(int), bounds, np.array([closed.jaxpr.invars[at] in others for at in places])


class _Results:
    def __init__(self, jitted: Callable[..., Any], thresholds: Callable[..., Any]) -> None:
        self.jitted, self.thresholds = jitted, thresholds
        self.tables: dict[Any, Any] = {}  # by the shapes of the arrays and the values of all else
        self.bytes = 0

    def _table(self, args: Any, kwargs: Any, arrays: list[Any]) -> Any:
        found = self.thresholds(*args, **kwargs)
        if found is None or isinstance(found[0], jax.core.Tracer):
            return None
        positions, bounds, whole = jax.device_get(found)
        self.bytes += positions.nbytes + bounds.nbytes + ENTRY_BYTES
        dtypes = [jax.dtypes.canonicalize_dtype(x.real.dtype) for x in arrays]
        return positions.astype(np.intp), bounds, np.flatnonzero(whole).tolist(), dtypes, {}

    def of(self, args: Any, kwargs: Any) -> Any:
        leaves, structure = jax.tree.flatten((args, kwargs))
        marks, arrays = [structure, jax.config.jax_enable_x64], []
        for leaf in leaves:
            is_key = isinstance(leaf, jax.Array) and not isinstance(leaf.dtype, np.dtype)
            if is_key or isinstance(leaf, jax.core.Tracer):
                return self.jitted(*args, **kwargs)
            if not isinstance(leaf, _NUMBERS):
                marks += type(leaf), leaf
            elif (array := np.asarray(leaf)).ndim:
                marks += array.dtype, array.shape
                arrays.append(array)
            else:
                marks += type(leaf), array.dtype, array.tobytes()
        if self.bytes > KEPT_BYTES:
            self.tables, self.bytes = {}, 0
        if (table := self.tables.get(signature := tuple(marks))) is None:
            table = self.tables[signature] = self._table(args, kwargs, arrays)
        if table is None:
            return self.jitted(*args, **kwargs)
        positions, bounds, whole, dtypes, results = table
        flat = [np.asarray(array.real, dtype) for array, dtype in zip(arrays, dtypes, strict=True)]
        draws = (flat[0] if len(flat) == 1 else np.concatenate(flat, axis=None)).take(positions, mode="clip")
        key = b"".join([np.sign(draws - bounds), *(arrays[at].tobytes() for at in whole)])
        if key not in results:
            leaves, structure = jax.tree.flatten(self.jitted(*args, **kwargs))
            if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
                return structure.unflatten(leaves)
            # Reading a JAX scalar, or adding to it, would cost more than all of the above.
            results[key] = [leaf if leaf.ndim else np.asarray(leaf)[()] for leaf in leaves], structure
            self.bytes += len(key) + sum(leaf.nbytes + ENTRY_BYTES for leaf in leaves)
        leaves, structure = results[key]
        return structure.unflatten(leaves)


def jit_by_branch(function: Callable[..., Any], static_argnums: Any = None) -> Callable[..., Any]:
    """`jax.jit` that returns an earlier result where the random numbers pick the same operators.

    Scalars come back as NumPy's.
    """
    jitted = jax.jit(function, static_argnums=static_argnums)
    thresholds = functools.wraps(function)(lambda *args, **kwargs: _thresholds(jitted, args, kwargs))
    results = _Results(jitted, jax.jit(thresholds, static_argnums=static_argnums))
    return functools.wraps(jitted)(lambda *args, **kwargs: results.of(args, kwargs))
