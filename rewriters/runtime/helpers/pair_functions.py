"""Remembers what a jitted function of a pair, such as a quantum kernel, computes from either member alone.

The traced function is split in three: the operations that do not need the second member, those that do not need the
first, and the rest. The results of the first two parts are kept, by the values that they were computed from.
"""

import collections
import functools
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from ..arrays import is_staging
from ..jaxprs import calling, evaluate_inlined
from .tracing import has_tracers

# Of one function's remembered results, with their keys. Those that were used longest ago are dropped first.
MOST_BYTES = 1 << 29
# A larger JAX array is the same only as itself: it cannot change, and reading it would take time.
MOST_COMPARED_BYTES = 1 << 20
# The pairs of arguments are tried one by one.
MOST_LEAVES = 64
# A product over so many terms is an overlap of states, and no gate.
LONG_PRODUCT = 256

_NUMBERS = (jax.Array, np.ndarray, np.generic, int, float, complex)


def _variables(atoms: Sequence[Any]) -> list[Any]:
    return [atom for atom in atoms if not isinstance(atom, core.Literal)]


def _needs(jaxpr: Any) -> list[int]:
    """Return for each equation the arguments that it depends on, as bits."""
    bits, found = {variable: 1 << at for at, variable in enumerate(jaxpr.invars)}, []
    for equation in jaxpr.eqns:
        found.append(functools.reduce(int.__or__, (bits.get(x, 0) for x in _variables(equation.invars)), 0))
        bits |= dict.fromkeys(equation.outvars, found[-1])
    return found


def _best_pair(jaxpr: Any, needs: list[int]) -> tuple[int, int] | None:
    """Return the two arguments of which each has the most work that does not need the other."""
    work = collections.Counter[int]()
    for equation, bits in zip(jaxpr.eqns, needs, strict=True):
        work[bits] += sum(getattr(x.aval, "size", 0) for x in equation.outvars)

    def alone(one: int, other: int) -> int:
        return sum(x for bits, x in work.items() if bits >> one & 1 and not bits >> other & 1)

    pairs = itertools.combinations(range(len(jaxpr.invars)), 2)
    gains = {(a, b): min(alone(a, b), alone(b, a)) for a, b in pairs}
    return max((pair for pair, gain in gains.items() if gain), key=gains.__getitem__, default=None)


def _compiled(closed: Any, equations: list[Any], inputs: list[Any], outputs: list[Any]) -> Callable[..., Any]:
    jaxpr = closed.jaxpr.replace(eqns=equations, invars=inputs, outvars=outputs)
    return jax.jit(lambda *values: jax.core.eval_jaxpr(jaxpr, closed.consts, *values))


class _Parts:
    """The three compiled parts for one signature."""

    def __init__(self, closed: Any, structure: Any, needs: list[int], pair: tuple[int, int]) -> None:
        jaxpr, (first, second) = closed.jaxpr, (1 << at for at in pair)
        listed = list(zip(jaxpr.eqns, needs, strict=True))
        joint = [equation for equation, bits in listed if bits & first and bits & second]
        read = set(_variables([*(x for equation in joint for x in equation.invars), *jaxpr.outvars]))
        self.structure, self.sides, handed = structure, [], []
        for absent, is_own in ((pair[1], lambda bits: not bits & second), (pair[0], lambda bits: bits & second)):
            positions = [at for at in range(len(jaxpr.invars)) if at != absent]
            alone = [(equation, bits) for equation, bits in listed if not bits >> absent & 1]
            outputs = [x for equation, bits in alone if is_own(bits) for x in equation.outvars if x in read]
            inputs = [jaxpr.invars[at] for at in positions]
            self.sides.append((positions, _compiled(closed, [x for x, _ in alone], inputs, outputs)))
            handed += outputs
        self.direct = [at for at, variable in enumerate(jaxpr.invars) if variable in read]
        self.joint = _compiled(closed, joint, [*handed, *(jaxpr.invars[at] for at in self.direct)], jaxpr.outvars)


def _in_real_parts(equation: Any) -> Any:
    """Write a complex matrix product as four real ones, which XLA computes nearly twice as fast on a CPU."""
    if equation.primitive.name != "dot_general":
        return equation
    dtypes = {x.aval.dtype for x in (*equation.invars, *equation.outvars)}
    (axes, batches), left = equation.params["dimension_numbers"], equation.invars[0].aval
    length = math.prod(left.shape[axis] for axis in axes[0])
    if len(dtypes) > 1 or dtypes.pop().kind != "c" or length < LONG_PRODUCT or not equation.outvars[0].aval.ndim:
        return equation
    # XLA takes four times as long for a vector times rows as for rows times a vector. The result has the same axes.
    order = -1 if left.ndim == len(axes[0]) + len(batches[0]) else 1
    options = {"dimension_numbers": (axes[::order], batches[::order]), "precision": equation.params["precision"]}

    def product(*factors: Any) -> list[Any]:
        a, b = factors[::order]
        (rr, ri), (ir, ii) = (
            [jax.lax.dot_general(x, y, **options) for y in (b.real, b.imag)] for x in (a.real, a.imag)
        )
        return [jax.lax.complex(rr - ii, ri + ir)]

    return calling(equation, product)


def _split(function: Callable[..., Any], structure: Any, leaves: list[Any]) -> _Parts | None:
    def of_leaves(*values: Any) -> Any:
        args, kwargs = structure.unflatten(values)
        return function(*args, **kwargs)

    whole, shapes = jax.make_jaxpr(of_leaves, return_shape=True)(*leaves)
    closed = jax.make_jaxpr(functools.partial(evaluate_inlined, whole, _in_real_parts))(*leaves)
    needs = _needs(closed.jaxpr)
    is_whole = closed.effects or has_tracers(closed.consts) or len(leaves) > MOST_LEAVES
    pair = None if is_whole else _best_pair(closed.jaxpr, needs)
    return pair and _Parts(closed, jax.tree.structure(shapes), needs, pair)


def _type_of(leaf: Any) -> tuple[Any, ...]:
    kind = jax.Array if isinstance(leaf, jax.core.Tracer) else type(leaf)
    return kind, getattr(leaf, "shape", ()), getattr(leaf, "dtype", None), getattr(leaf, "weak_type", None)


def _value_of(leaf: Any) -> bytes | int | None:
    if isinstance(leaf, jax.core.Tracer):
        return None
    if isinstance(leaf, jax.Array) and (not isinstance(leaf.dtype, np.dtype) or leaf.nbytes > MOST_COMPARED_BYTES):
        return id(leaf)
    return np.asarray(leaf).tobytes()


class _Memory:
    def __init__(self) -> None:
        self.entries: collections.OrderedDict[Hashable, tuple[Any, int, list[Any]]] = collections.OrderedDict()
        self.bytes = 0

    def results(self, side: Callable[..., Any], leaves: list[Any], values: list[bytes | int | None]) -> Any:
        if None in values:  # under vmap or grad, only the other side can be remembered
            return side(*leaves)
        key = side, *values
        if (entry := self.entries.pop(key, None)) is None:
            # JAX may read a NumPy array after the call has returned, when the script may have changed it.
            results = side(*(x.copy() if isinstance(x, np.ndarray) else x for x in leaves))
            # An array that is known by its id has to stay alive.
            held = [leaf for leaf, value in zip(leaves, values, strict=True) if isinstance(value, int)]
            entry = results, sum(x.nbytes for x in (*results, *leaves) if hasattr(x, "nbytes")) + 1024, held
            self.bytes += entry[1]
        self.entries[key] = entry
        while self.bytes > MOST_BYTES:
            self.bytes -= self.entries.popitem(last=False)[1][1]
        return entry[0]


def each_state_once(jitted: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a jitted function of two inputs, so that what depends on only one of them is computed once for each value.

    The function runs as it is under jit, if it has an effect, and if it has no such parts.
    """
    by_signature: dict[Hashable, _Parts | None] = {}
    memory = _Memory()

    @functools.wraps(jitted)
    def call(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = jax.tree.flatten((args, kwargs))
        if is_staging() or jax.config.jax_disable_jit or not all(isinstance(leaf, _NUMBERS) for leaf in leaves):
            return jitted(*args, **kwargs)
        signature = structure, jax.config.jax_enable_x64, *map(_type_of, leaves)
        if signature not in by_signature:
            by_signature[signature] = _split(jitted, structure, leaves)
        if (parts := by_signature[signature]) is None:
            return jitted(*args, **kwargs)
        values, handed = list(map(_value_of, leaves)), []
        for positions, side in parts.sides:
            handed += memory.results(side, [leaves[at] for at in positions], [values[at] for at in positions])
        return parts.structure.unflatten(parts.joint(*handed, *(leaves[at] for at in parts.direct)))

    return call
