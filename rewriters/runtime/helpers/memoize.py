"""Keeps the result of a computation, for as long as everything that it reads has the same value.

Where that cannot be told, or the computation changes its inputs or draws from a global stream of
random numbers, nothing is kept and it runs each time.
"""

import contextlib
import copy
import dataclasses
import random
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import tensorcircuit as tc

from ..library_versions import trace_state
from .fingerprints import fingerprint, is_circuit, is_data, is_instance, parts_of

# Of one place, results are kept up to these limits; after that, only the latest is replaced.
MOST_BYTES = 2**28
MOST_RESULTS = 1024


@dataclasses.dataclass
class _Kept:
    result: Any
    inputs: list[Any]  # alive, so that their ids stay theirs
    trace: Any  # the only one in which the result may be used, if there is such
    size: int


_KEPT: dict[Hashable, dict[Hashable, _Kept]] = {}


def _streams() -> Any:
    generator = getattr(tc.backend, "g", None)
    own = generator.bit_generator.state if isinstance(generator, np.random.Generator) else fingerprint(generator)
    return fingerprint(np.random.get_state()), random.getstate(), own


def _owners(parts: list[Any]) -> list[int]:
    """Return the id of the object that owns the memory of each part that can be changed in place."""
    mutable = {id(part): part for part in parts if type(part) in (list, set, dict, np.ndarray)}
    return [id(x if getattr(x, "base", None) is None else x.base) for x in mutable.values()]


def _copied(result: Any) -> Any:
    """Return a copy of a result, since the caller may change what it gets."""
    ready = {id(x): x for x in parts_of(result) if is_instance(x, "jax", "Array") or is_circuit(x)}
    ready |= {
        id(x): type(x)(copy.deepcopy(x.tensor, ready), x.name) for x in parts_of(result) if type(x) is tc.gates.Gate
    }
    return copy.deepcopy(result, ready)


def _trace() -> Any:
    return trace_state() if "jax" in sys.modules else None


def _remembered(place: Hashable, build: Callable[[], Any], reads: Any, keep_all: bool, share_circuits: bool) -> Any:
    key, kept = fingerprint(reads), _KEPT.setdefault(place, {})
    if key is None:
        return build()
    found = kept.get(key)
    # A circuit refers to the arrays that it was built from, so those must be as they were too.
    if (
        found
        and (found.trace is None or found.trace == _trace())
        and (not share_circuits or fingerprint(found.inputs[0]) == key)
    ):
        return _copied(found.result)
    if not keep_all or any(x.trace for x in kept.values()):
        kept.clear()

    inputs, streams = list(parts_of(reads, is_input=True)), _streams()
    is_traced = any(is_instance(x, "jax.core", "Tracer") or is_circuit(x) for x in inputs)
    # Under jit it is computed now, and not in each run of the compiled function.
    with contextlib.nullcontext() if is_traced or "jax" not in sys.modules else sys.modules["jax"].core.eval_context():
        result = build()
    parts = list(parts_of(result))
    is_plain = all(share_circuits if is_circuit(x) else is_data(x) for x in parts)
    owners = _owners(parts)
    is_own = len(set(owners).difference(_owners(inputs))) == len(owners)
    if is_plain and is_own and fingerprint(reads) == key and _streams() == streams:
        if len(kept) > MOST_RESULTS or sum(x.size for x in kept.values()) > MOST_BYTES:
            kept.popitem()
        size = sum(getattr(x, "nbytes", 0) for x in [*parts, *inputs])
        kept[key] = _Kept(_copied(result), inputs, _trace() if is_traced or share_circuits else None, size)
    return result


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
