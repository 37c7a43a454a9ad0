"""Runs loops without side effects as `jax.lax.scan`, where that gives what the loop would."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from ..arrays import is_staging
from .integers import IntegerProgram, is_integer
from .tracing import NOT_TRACEABLE, as_array, backend_is_jax, has_tracers, is_state_vector, signature_of

# The results of one chunk of steps are held together, and take at most this many numbers.
MOST_CHUNK_ELEMENTS = 2**22

Function = Callable[..., Any]


def _final_counters(jaxpr: Any, carry: list[Any], columns: list[Any]) -> dict[int, int]:
    """Check the integers of every iteration, and return by position those that are carried out of the last."""
    counters = {at: int(x) for at, x in enumerate(carry) if is_integer(x) and jaxpr.invars[at].aval.dtype.kind in "ib"}
    items = {
        len(carry) + at: x.tolist()
        for at, x in enumerate(columns)
        if isinstance(x, np.ndarray) and x.dtype.kind == "i" and x.ndim == 1
    }
    program = IntegerProgram(jaxpr, [*counters, *items])
    for iteration in range(len(columns[0])):
        results = program.run([*counters.values(), *(x[iteration] for x in items.values())])
        following = {at: value for at in counters if (value := results[at]) is not None}
        if len(following) < len(counters):  # the others have met an array, as they did in the loop
            program = IntegerProgram(jaxpr, [*following, *items])
        counters = following
    return counters


def _scan(step: Function, carry: Any, columns: Any, unroll: int = 1) -> tuple[Any, Any]:
    """Do what `jax.lax.scan` does, but leave counters Python's. Raise OverflowError if an integer would differ."""
    counters: dict[int, int] = {}

    def checked(traced_carry: Any, item: Any) -> Any:
        nonlocal counters
        closed, shapes = jax.make_jaxpr(step, return_shape=True)(traced_carry, item)
        counters = _final_counters(closed.jaxpr, jax.tree.leaves(carry), jax.tree.leaves(columns))
        results = jax.core.eval_jaxpr(closed.jaxpr, closed.consts, *jax.tree.leaves((traced_carry, item)))
        return jax.tree.structure(shapes).unflatten(results)

    last, stacked = jax.lax.scan(checked, carry, columns, unroll=unroll)
    leaves, structure = jax.tree.flatten(last)
    return structure.unflatten(counters.get(at, leaf) for at, leaf in enumerate(leaves)), stacked


def scan_layers(
    layer: Function, circuit: Any, sequences: Sequence[Any], *counters: Any, numbered: bool = False, unroll: int = 1
) -> Any:
    """Return the state of a circuit after `state = layer(state, item)` for each item, or None if no scan can serve.

    Several sequences are zipped, and with `numbered` enumerated. Counters follow the item as arguments, and follow
    the state in the results. No scan serves on another back end, for a circuit that is more than its dense state,
    for layers that JAX cannot trace as one, or if an integer would overflow or reach past an array.
    """
    if not (backend_is_jax() and is_state_vector(circuit)):
        return None

    def step(carry: Any, row: Any) -> Any:
        item = row if len(row) > 1 else row[0]
        return layer(carry[0], item, *carry[1:]) if counters else layer(carry, item), None

    try:
        columns = tuple(map(as_array, sequences))
        columns = (np.arange(len(columns[0])), *columns) if numbered else columns
        if len(columns[0]) < 2:
            return None
        return _scan(step, (circuit.state(), *counters) if counters else circuit.state(), columns, unroll)[0]
    except NOT_TRACEABLE:
        return None


def scan_iterations(iteration: Function, carry: Any, items: Any, period: int, *lists: list[Any]) -> Any:
    """Return the carry after `carry = iteration(carry, item, phase, *lists)` for each item, compiling one period.

    Return None, and leave the lists as they were, if no scan can serve: on another back end, for iterations that JAX
    cannot trace as one, or if an integer would overflow or reach past an array.
    """

    def run(carry: Any, values: Any, start: int) -> Any:
        appended: list[list[Any]] = [[] for _ in lists]
        for at in range(len(values)):
            carry = iteration(carry, values[at], items[start + at] % period if period > 1 else 0, *appended)
        return carry, appended

    if not backend_is_jax():
        return None
    try:
        # Iterations that fill no period run first, and so does one that gives a None its shape.
        has_none = any(leaf is None for leaf in jax.tree.leaves(carry, lambda leaf: leaf is None))
        ahead = (len(items) - has_none) % period + has_none
        if len(items) <= ahead:
            return None
        columns = tuple(as_array(items[ahead + at :: period]) for at in range(period))
        carry, first = run(carry, items[:ahead], 0)
        carry, stacked = _scan(lambda carry, values: run(carry, values, ahead), carry, columns)
    except NOT_TRACEABLE:
        return None
    periods = [first, *(jax.tree.map(lambda x, at=at: x[at], stacked) for at in range(len(columns[0])))]
    for at, values in enumerate(lists):
        values.extend(value for appended in periods for value in appended[at])
    return carry


def in_chunks(step: Function, carry: Any, carried: Any, rows: Iterable[Any], size: int) -> Iterator[Any]:
    """Yield `step(*carry, *row)` for each row, scanning `size` steps at a time. The results `carried` are fed back.

    The step must be jitted. Steps run one by one if shapes or dtypes change within a chunk, if JAX cannot trace
    the row, or if the results of a chunk would need too much memory.
    """

    def advance(carry: Any, row: Any) -> Any:
        result = step(*carry, *row)
        return (result,) if carried is None else tuple(result[index] for index in carried), result

    def types(tree: Any) -> Any:
        return jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype), jax.eval_shape(lambda x: x, tree))

    def fits(carry: Any, row: Any) -> bool:
        try:
            after, result = jax.eval_shape(advance, carry, jax.tree.map(np.asarray, row))
        except NOT_TRACEABLE:
            return False
        elements = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(result))
        return bool(types(after) == types(carry)) and size * elements <= MOST_CHUNK_ELEMENTS

    scan = jax.jit(lambda carry, columns: jax.lax.scan(advance, carry, columns, length=size))
    rows, fitting = iter(rows), set()
    while chunk := list(itertools.islice(rows, size)):
        signature = (signature_of(carry), *set(map(signature_of, chunk)))
        if signature not in fitting and len(signature) == 2 and fits(carry, chunk[0]):
            fitting.add(signature)
        if signature not in fitting:
            for row in chunk:
                carry, result = advance(carry, row)
                yield result
            continue
        # Only the last chunk is short. It is filled up, since another length would be compiled anew.
        filled = chunk + chunk[-1:] * (size - len(chunk))
        carry, results = scan(carry, jax.tree.map(lambda *column: as_array(column), *filled))
        leaves, structure = jax.tree.flatten(results if has_tracers(results) else jax.device_get(results))
        yield from map(structure.unflatten, itertools.islice(zip(*leaves, strict=True), len(chunk)))


def _pair_columns(rows: Sequence[Sequence[Any]]) -> tuple[list[Any], list[Any]]:
    """Return the columns to scan over, and for a column of arrays the table whose rows it numbers."""
    columns, tables = [], []
    for column in zip(*rows, strict=True):
        distinct = {id(item): item for item in column}
        is_plain = not any(np.ndim(item) or has_tracers(item) for item in distinct.values())
        if len({signature_of(item) for item in distinct.values()}) > 1:
            raise TypeError("the items are of different types")
        places = {key: at for at, key in enumerate(distinct)}
        columns.append(np.array(column if is_plain else [places[id(item)] for item in column]))
        tables.append(None if is_plain else jax.numpy.stack(list(distinct.values())))
    return columns, tables


def scan_pairs(iteration: Function, carry: Any, rows: Sequence[Sequence[Any]], *lists: list[Any]) -> Any:
    """Return the carry after `carry = iteration(carry, *row, *lists)` for each row, compiling one iteration.

    Return None, and leave the lists as they were, if no scan can serve: on another back end, outside jit, for
    iterations that JAX cannot trace as one, or if an integer would overflow or reach past an array.
    """

    def step(carry: Any, row: Any) -> Any:
        appended: list[list[Any]] = [[] for _ in lists]
        items = (item if table is None else table[item] for item, table in zip(row, tables, strict=True))
        return iteration(carry, *items, *appended), appended

    if len(rows) < 2 or not backend_is_jax() or not is_staging():
        return None
    try:
        columns, tables = _pair_columns(rows)
        carry, stacked = _scan(step, carry, columns)
    except NOT_TRACEABLE:
        return None
    leaves, structure = jax.tree.flatten(stacked)
    for appended in map(structure.unflatten, zip(*map(jax.numpy.unstack, leaves), strict=True)):
        for values, new in zip(lists, appended, strict=True):
            values.extend(new)
    return carry


def scan_table(entry: Function, table: list[Any]) -> list[Any] | None:
    """Return nested lists with `entry(*row)` in the place of each tuple `row`, or None where `scan_pairs` does."""
    rows, nesting = jax.tree.flatten(table, lambda node: isinstance(node, tuple))
    results: list[Any] = []
    scanned = scan_pairs(lambda carry, *row: row[-1].append(entry(*row[:-1])) or carry, (), rows, results)
    return None if scanned is None else list(nesting.unflatten(results))
