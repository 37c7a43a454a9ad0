"""Keeps the result of a computation, for as long as everything that it reads has the same value.

Where that cannot be told, or the computation changes its inputs or draws from a global stream of
random numbers, nothing is kept and it runs each time.
"""

import argparse
import contextlib
import copy
import dataclasses
import random
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
import scipy.sparse
import tensorcircuit as tc

# Of one place, results are kept up to these limits; after that, only the latest is replaced.
MOST_BYTES = 2**28
MOST_RESULTS = 1024
# A larger JAX array is the same only as itself: it cannot change, and reading it would take time.
MOST_COMPARED = 4096

_CONSTANTS = (type(None), int, float, complex, str, bytes, range, np.generic)


@dataclasses.dataclass
class _Kept:
    result: Any
    inputs: list[Any]  # alive, so that their ids stay theirs
    trace: Any  # the only one in which the result may be used, if there is such
    size: int


_KEPT: dict[Hashable, dict[Hashable, _Kept]] = {}


def _is(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_circuit(value: Any) -> bool:
    return "_nqubits" in getattr(value, "__dict__", ())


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
    return [value.shape, value.data, value.indices] if _is(value, "jax.experimental.sparse", "BCOO") else None


def _parts(value: Any, is_input: bool = False) -> Iterator[Any]:
    yield value
    children = _children(value)
    if is_input and (isinstance(value, argparse.Namespace) or dataclasses.is_dataclass(type(value))):
        children = [getattr(value, "__dict__", NotImplemented)]
    elif is_input and _is_circuit(value):
        nodes = vars(value).get("_nodes")
        children = [NotImplemented] if nodes is None else [node.tensor for node in nodes]
    for child in children or ():
        yield from _parts(child, is_input)


def _mark(part: Any) -> object:
    """What tells a part from others, its children aside. None if nothing does."""
    if _is(part, "jax", "Array"):
        is_opaque = _is(part, "jax.core", "Tracer") or part.size > MOST_COMPARED or "key" in str(part.dtype)
        return id(part) if is_opaque else (part.weak_type, _mark(np.asarray(part)))
    if type(part) is np.ndarray or isinstance(part, np.generic | float | complex):
        array = np.asarray(part)
        return None if array.dtype.hasobject else (type(part), array.dtype, array.shape, array.tobytes())
    if isinstance(part, _CONSTANTS):
        return type(part), part
    if (children := _children(part)) is not None:
        return type(part), len(children)
    is_record = isinstance(part, argparse.Namespace) or dataclasses.is_dataclass(type(part))
    return type(part) if is_record else id(part) if _is_circuit(part) or part is tc.backend else None


def _key(inputs: Any) -> Hashable:
    marks = [_mark(part) for part in _parts(inputs, is_input=True)]
    return None if None in marks else (tc.backend.name, tc.dtypestr, *marks)


def _streams() -> Any:
    generator = getattr(tc.backend, "g", None)
    own = generator.bit_generator.state if isinstance(generator, np.random.Generator) else _key(generator)
    return _key(np.random.get_state()), random.getstate(), own


def _owners(parts: list[Any]) -> list[int]:
    """Of the memory of each part that can be changed in place."""
    mutable = {id(part): part for part in parts if type(part) in (list, set, dict, np.ndarray)}
    return [id(x if getattr(x, "base", None) is None else x.base) for x in mutable.values()]


def _copied(result: Any) -> Any:
    """The caller may change what it gets."""
    ready = {id(x): x for x in _parts(result) if _is(x, "jax", "Array") or _is_circuit(x)}
    ready |= {
        id(x): type(x)(copy.deepcopy(x.tensor, ready), x.name) for x in _parts(result) if type(x) is tc.gates.Gate
    }
    return copy.deepcopy(result, ready)


def _trace() -> Any:
    if "jax" not in sys.modules:
        return None
    from jax.extend.core import get_opaque_trace_state

    return get_opaque_trace_state()


def _remembered(place: Hashable, build: Callable[[], Any], reads: Any, keep_all: bool, share_circuits: bool) -> Any:
    key, kept = _key(reads), _KEPT.setdefault(place, {})
    if key is None:
        return build()
    found = kept.get(key)
    # A circuit refers to the arrays that it was built from, so those must be as they were too.
    if (
        found
        and (found.trace is None or found.trace == _trace())
        and (not share_circuits or _key(found.inputs[0]) == key)
    ):
        return _copied(found.result)
    if not keep_all or any(x.trace for x in kept.values()):
        kept.clear()

    inputs, streams = list(_parts(reads, is_input=True)), _streams()
    is_traced = any(_is(x, "jax.core", "Tracer") or _is_circuit(x) for x in inputs)
    # Under jit it is computed now, and not in each run of the compiled function.
    with contextlib.nullcontext() if is_traced or "jax" not in sys.modules else sys.modules["jax"].core.eval_context():
        result = build()
    parts = list(_parts(result))
    is_plain = all(share_circuits if _is_circuit(x) else _is_data(x) for x in parts)
    owners = _owners(parts)
    is_own = len(set(owners).difference(_owners(inputs))) == len(owners)
    if is_plain and is_own and _key(reads) == key and _streams() == streams:
        if len(kept) > MOST_RESULTS or sum(x.size for x in kept.values()) > MOST_BYTES:
            kept.popitem()
        size = sum(getattr(x, "nbytes", 0) for x in [*parts, *inputs])
        kept[key] = _Kept(_copied(result), inputs, _trace() if is_traced or share_circuits else None, size)
    return result


def _is_data(part: Any) -> bool:
    is_array = _is(part, "jax", "Array") or (type(part) is np.ndarray and not part.dtype.hasobject)
    return is_array or isinstance(part, _CONSTANTS) or _children(part) is not None


def built_once(build: Callable[[], Any], *reads: Any, keep_all: bool = False, share_circuits: bool = False) -> Any:
    """`build()`, which runs again only when one of `reads` has changed.

    `keep_all` is for values that come round again. `share_circuits` promises that circuits in the
    result are only measured.
    """
    return _remembered(build.__code__, build, reads, keep_all, share_circuits)


def reusing(function: Any, *reads: Any, share_circuits: bool = False) -> Callable[..., Any]:
    """`function`, which gives its last result again while its arguments and `reads` stay the same."""
    owner = [function.__self__] if hasattr(function, "__self__") else []

    def call(*args: Any, **kwargs: Any) -> Any:
        inputs = (*owner, args, kwargs, reads)
        place = getattr(function, "__func__", function)
        return _remembered(place, lambda: function(*args, **kwargs), inputs, False, share_circuits)

    return call
