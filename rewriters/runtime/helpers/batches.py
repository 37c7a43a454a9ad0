"""Computes the calls of a loop in batches, and one by one wherever a batch could give another result."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from ..arrays import is_tracing
from ..jaxprs import JITS
from ..library_versions import jaxprs_in
from .integers import IntegerProgram, is_integer
from .tracing import NOT_TRACEABLE, as_array, backend_is_jax, has_tracers, signature_of

# Of all the arrays that one batch writes. A gradient may hold most of them at once.
MOST_ELEMENTS = 2**29

Row = tuple[Any, ...]


def _elements_written(jaxpr: Any, varying: Iterable[Any]) -> int:
    """Count what is written for each row: by the operations that depend on the `varying` variables."""
    varying, total = set(varying), 0
    for equation in jaxpr.eqns:
        flags = [not isinstance(x, Literal) and x in varying for x in equation.invars]
        if not any(flags):
            continue
        varying.update(equation.outvars)
        total += sum(math.prod(getattr(x.aval, "shape", ())) for x in equation.outvars)
        for inner in jaxprs_in(equation.params):
            is_jit = equation.primitive.name in JITS
            total += _elements_written(inner, itertools.compress(inner.invars, flags) if is_jit else inner.invars)
    return total


def _columns(rows: list[Row]) -> Any:
    return jax.tree.map(lambda *column: as_array(column), *rows)


class _Batcher:
    """Batches the rows of one signature."""

    def __init__(self, function: Callable[..., Any], row: Row, size: int) -> None:
        self.function, self.length = function, 0
        self.positions = [at for at, leaf in enumerate(jax.tree.leaves(row)) if is_integer(leaf)]
        try:
            types = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], jax.typeof(x).dtype), _columns([row]))
            jaxpr = jax.make_jaxpr(function)(*types).jaxpr
        except NOT_TRACEABLE:
            self.size = 1
        else:
            self.size = max(1, min(size, MOST_ELEMENTS // max(1, _elements_written(jaxpr, jaxpr.invars))))
            self.integers = IntegerProgram(jaxpr, self.positions)

    def results(self, batch: list[Row]) -> Any:
        """Return the stacked results of a batch, or None if its rows have to be computed one by one."""
        if self.size == 1:
            return None
        # A short batch is filled up, since another length would be compiled anew.
        self.length = max(self.length, len(batch))
        try:
            columns = _columns(batch + batch[-1:] * (self.length - len(batch)))
            leaves = jax.tree.leaves(columns)
            for integers in set(zip(*(leaves[at].tolist() for at in self.positions), strict=True)):
                self.integers.run(integers)
            return jax.vmap(self.function)(*columns)
        except (*NOT_TRACEABLE, NotImplementedError):  # the last is for an operation that JAX cannot batch
            self.size = 1
            return None


def in_batches(function: Callable[..., Any], rows: Iterable[Row], size: int, on_host: bool = True) -> Iterator[Any]:
    """Yield `function(*row)` for each row, computing up to `size` of them at a time. It must have no side effects.

    Only neighbouring rows of the same shapes share a batch, and fewer do if it would need too much memory. Rows are
    computed one by one if the back end is not JAX, if JAX cannot batch the function, or if an integer would overflow.
    With `on_host`, the results of a batch are NumPy's.
    """
    batchers: dict[Any, _Batcher] = {}
    for signature, alike in itertools.groupby(rows, signature_of):
        while waiting := list(itertools.islice(alike, size)):
            if signature not in batchers and len(waiting) > 1 and backend_is_jax():
                batchers[signature] = _Batcher(function, waiting[0], size)
            batcher = batchers.get(signature)
            length = batcher.size if batcher else 1
            for batch in (waiting[start : start + length] for start in range(0, len(waiting), length)):
                if (results := batcher.results(batch) if batcher else None) is None:
                    yield from itertools.starmap(function, batch)
                    continue
                is_fetched = on_host and not has_tracers(results)
                columns, structure = jax.tree.flatten(jax.tree.map(np.array, results) if is_fetched else results)
                for index in range(len(batch)):
                    yield structure.unflatten([column[index] for column in columns])


def host_view(array: Any) -> Any:
    """Return a JAX array of numbers as NumPy's, whose rows are quicker to take, and anything else as it is."""
    is_concrete = isinstance(array, jax.Array) and not isinstance(array, jax.core.Tracer)
    return np.asarray(array) if is_concrete and isinstance(array.dtype, np.dtype) else array


def host_copy(arrays: Any) -> Any:
    """Return a tree of arrays as NumPy's, which are quicker to add to; under a transform, the tree itself."""
    return arrays if is_tracing() else jax.tree.map(np.array, arrays)
