"""Tells whether some values are still the same, however they may have been changed."""

import argparse
import collections
import dataclasses
import sys
import types
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import scipy.sparse
import tensorcircuit as tc

# A larger JAX array is the same only as itself: it cannot change, and reading it would take time.
MOST_COMPARED = 4096


_CONSTANTS = (type(None), int, float, complex, str, bytes, range, np.generic)
_COLLECTIONS = (tuple, collections.deque, collections.defaultdict, collections.OrderedDict)


def is_instance(value: Any, module: str, name: str) -> bool:
    """Return whether a value is of a library's class, without importing that library."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_circuit(value: Any) -> bool:
    return "_nqubits" in getattr(value, "__dict__", ())


def _is_record(value: Any) -> bool:
    return isinstance(value, argparse.Namespace | types.SimpleNamespace) or dataclasses.is_dataclass(type(value))


def _children(value: Any) -> list[Any] | None:
    if type(value) in (list, tuple, set, frozenset):
        return list(value)
    if type(value) is dict:
        return [*value, *value.values()]
    if isinstance(value, tc.gates.Gate):
        return [value.tensor]
    if scipy.sparse.issparse(value) and value.format in ("coo", "csr", "csc"):
        return [
            value.shape,
            value.data,
            *((value.row, value.col) if value.format == "coo" else (value.indices, value.indptr)),
        ]
    return [value.shape, value.data, value.indices] if is_instance(value, "jax.experimental.sparse", "BCOO") else None


def parts_of(value: Any, is_input: bool = False) -> Iterator[Any]:
    """Yield a value and all that it holds. Of an input, records and circuits are taken apart too."""
    yield value
    children = _children(value)
    if is_input and _is_record(value):
        children = [getattr(value, "__dict__", NotImplemented)]
    elif is_input and children is None and isinstance(value, _COLLECTIONS):
        children = [*value, *value.values()] if isinstance(value, dict) else list(value)
    elif is_input and is_circuit(value):
        nodes = vars(value).get("_nodes")
        children = [NotImplemented] if nodes is None else [node.tensor for node in nodes]
    for child in children or ():
        yield from parts_of(child, is_input)


def _mark(part: Any) -> object:
    """Return what tells a part from others, its children aside, or None if nothing does."""
    if is_instance(part, "jax", "Array"):
        is_opaque = is_instance(part, "jax.core", "Tracer") or part.size > MOST_COMPARED or "key" in str(part.dtype)
        return id(part) if is_opaque else (part.weak_type, _mark(np.asarray(part)))
    if type(part) is np.ndarray or isinstance(part, np.generic | float | complex):
        array = np.asarray(part)
        return None if array.dtype.hasobject else (type(part), array.dtype, array.shape, array.tobytes())
    if isinstance(part, _CONSTANTS):
        return type(part), part
    if (children := _children(part)) is not None:
        return type(part), len(children)
    if isinstance(part, _COLLECTIONS):
        return type(part), len(part)
    return type(part) if _is_record(part) else id(part) if is_circuit(part) or part is tc.backend else None


def fingerprint(inputs: Any) -> Hashable:
    """Return a value that is equal for equal inputs and settings, or None if they cannot be compared."""
    marks = [_mark(part) for part in parts_of(inputs, is_input=True)]
    return None if None in marks else (tc.backend.name, tc.dtypestr, *marks)


def is_data(part: Any) -> bool:
    is_array = is_instance(part, "jax", "Array") or (type(part) is np.ndarray and not part.dtype.hasobject)
    return is_array or isinstance(part, _CONSTANTS) or _children(part) is not None
