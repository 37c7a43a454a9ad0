"""Runs the body of a loop once, on columns, and then makes its writes. Where that cannot be done, it runs the loop."""

import collections
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .column import Branch, Column
from .stand_ins import Pass, Table, as_column, as_numbers, is_array

# A shorter loop is over before the stand-ins are made.
FEWEST_ITERATIONS = 64
# Each branch that only some iterations take starts the body again, which costs as much as this many iterations.
ITERATIONS_PER_PASS = 256
# So many passes are always allowed.
FEWEST_PASSES = 8

# What the stand-ins raise for code that they cannot run. The loop itself then raises any error that is the script's.
_UNSUPPORTED = (TypeError, ValueError, LookupError, ArithmeticError, AttributeError, NameError, ImportError)

Function = Callable[..., Any]
Entries = list[tuple[np.ndarray, Column]]  # columns, each with the iterations that it belongs to


class _Sum:
    """Stands for a variable that the body only adds to."""

    def __init__(self, current: Pass) -> None:
        self.terms: Entries = []
        self._iterations = current.iterations

    def __iadd__(self, term: Any) -> "_Sum":
        self.terms.append((self._iterations, as_column(term, len(self._iterations))))
        return self

    def __isub__(self, term: Any) -> "_Sum":
        column = as_column(term, len(self._iterations))
        if column.values.dtype.kind in "bu":
            raise TypeError("this term has no negative")
        return self.__iadd__(-column)  # type: ignore[operator]


def _passes(body: Function, sequences: Sequence[Any], sums: int) -> list[tuple[Pass, Any, list[_Sum]]]:
    """Run the body once for each group of iterations that take the same branches."""
    if not all(is_array(x) or type(x) in (list, tuple, range) for x in sequences):
        raise TypeError("not a sequence")
    length = min(map(len, sequences))
    if length < FEWEST_ITERATIONS:
        raise ValueError("too short a loop")
    waiting, done, arrays = [np.arange(length)], [], list(map(as_numbers, sequences))
    for _ in range(FEWEST_PASSES + length // ITERATIONS_PER_PASS):
        current = Pass(waiting.pop())
        first, totals = int(current.iterations[0]), [_Sum(current) for _ in range(sums)]
        items = [
            Column(array[current.iterations], x[first])
            if isinstance(x, range)
            else current.stand_in(x)[Column(current.iterations, first)]
            for x, array in zip(sequences, arrays, strict=True)
        ]
        try:
            done.append((current, current.stand_in(body)(*items, *totals), totals))
        except Branch as branch:
            waiting += [current.iterations[branch.taken], current.iterations[~branch.taken]]
        if not waiting:
            return done
    raise ValueError("too many branches")


def _check_independent(tables: list[tuple[np.ndarray, Table]]) -> None:
    """Raise unless each entry that is written belongs to one iteration, under whatever name."""
    for changed in {id(x.original): x.original for _, x in tables if x.written or x.appended}.values():
        own = [(iterations, table) for iterations, table in tables if table.original is changed]
        used = [x.original for _, x in tables if x.touched or x.is_read_whole]
        others = [x for x in used if x is not changed and type(x) is np.ndarray]
        if any(table.is_read_whole for _, table in own):
            raise ValueError("an iteration may read what another wrote")
        if type(changed) is np.ndarray:
            owners = np.empty(changed.size, np.intp)
            touched = [(place, iterations) for iterations, table in own for place in table.touched]
            for place, iterations in touched:
                owners[place] = iterations
            is_shared = any(not np.array_equal(owners[place], iterations) for place, iterations in touched)
            if is_shared or any(np.may_share_memory(changed, other) for other in others):
                raise ValueError("an iteration may read what another wrote")


def _in_order(entries: Entries, parts: list[np.ndarray]) -> np.ndarray:
    order = np.argsort(np.concatenate([iterations for iterations, _ in entries]), kind="stable")
    return np.concatenate(parts)[order]


def _scalars(column: Column) -> list[Any]:
    if type(column.sample) in (bool, int, float, complex):
        return list(column.values.tolist())
    return list(column.values if isinstance(column.sample, np.generic) else _of_jax(column.values))


def _of_jax(values: Any) -> Any:
    return sys.modules["jax"].numpy.asarray(values)


def _listed(entries: Entries) -> list[Any]:
    if len(entries) == 1:
        return _scalars(entries[0][1])
    return list(_in_order(entries, [np.fromiter(_scalars(column), object) for _, column in entries]))


def _added(start: Any, terms: Entries) -> Any:
    """Add terms in the order of the loop, so that the rounding is the same."""
    like = sum((column.sample for _, column in terms), as_column(start, 1).sample)
    dtype = np.asarray(like).dtype
    if not terms or dtype.kind not in "fc":
        return sum(_listed(terms), start) if terms else start
    values = _in_order(terms, [column.values.astype(dtype) for _, column in terms])
    total = np.cumsum(np.concatenate([np.asarray([start], dtype), values]))[-1]
    return _of_jax(total) if is_array(like) else type(like)(total)


def _at_once(body: Function, sequences: Sequence[Any], sums: Sequence[Any]) -> list[Any]:
    with np.errstate(all="raise", under="ignore"):
        passes = _passes(body, sequences, len(sums))
        tables = [(current.iterations, table) for current, _, _ in passes for table in current.tables]
        _check_independent(tables)
        if any(type(start) is np.ndarray for start in sums):
            raise TypeError("an array is added to in place")
        totals = [_added(start, [x for _, _, own in passes for x in own[at].terms]) for at, start in enumerate(sums)]
    appended: dict[int, Entries] = collections.defaultdict(list)
    for iterations, table in tables:
        for place, column in table.written.values():
            np.put(table.original, place, column.values)
        appended[id(table.original)] += [(iterations, column) for column in table.appended]
    for values in {id(table.original): table.original for _, table in tables if table.appended}.values():
        values.extend(_listed(appended[id(values)]))
    return totals


def _numbered(sequences: Sequence[Any]) -> list[Any]:
    return [range(len(sequences[0])), *sequences]


def for_all(body: Function, *sequences: Any, numbered: bool = False, sums: Sequence[Any] = ()) -> Sequence[Any]:
    """Do `sums = body(*items, *sums)` for the zipped items of some sequences, with `numbered` enumerated.

    The body may write entries of arrays, append to lists and add to the sums. It may have no other effect.
    """
    try:
        return _at_once(body, _numbered(sequences) if numbered else sequences, sums)
    except _UNSUPPORTED:
        pass
    for items in zip(*[itertools.count()] * numbered, *sequences, strict=False):
        sums = body(*items, *sums) or ()
    return sums


def values_of(entry: Function, *sequences: Any, numbered: bool = False, as_array: bool = False) -> Any:
    """Return the list of `entry(*items)` for items as in `for_all`. With `as_array` it may be a NumPy array."""
    try:
        with np.errstate(all="raise", under="ignore"):
            passes = _passes(entry, _numbered(sequences) if numbered else sequences, 0)
            entries = [(current.iterations, as_column(x, len(current.iterations))) for current, x, _ in passes]
    except _UNSUPPORTED:
        return [entry(*items) for items in zip(*[itertools.count()] * numbered, *sequences, strict=False)]
    return _in_order(entries, [column.values for _, column in entries]) if as_array else _listed(entries)
