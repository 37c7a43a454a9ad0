"""Runs a function of circuits on a few members of a batch at a time, so that their states stay in the cache.

Under `vmap`, JAX would keep every intermediate state of every member. If the function returns one real number, its
gradient is computed in the same chunks, so memory does not grow with the batch there either.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from ...arrays import Array, is_traced
from ...library_versions import jaxprs_in, subjaxprs
from .operation import CALL, Operation, Shape, active_among, varying, vectorized
from .short_scans import written_out

# The states of one chunk. It does not depend on the number of threads, so neither do the results.
CHUNK_BYTES = 2 << 20
# These have no gradient, or run code of the user's that expects the whole batch.
_OPAQUE = frozenset(["while", "pure_callback", "ffi_call", "custom_vmap_call"])


class _InChunks(Operation):
    def __init__(self, function: Callable[..., Sequence[Array]], outputs: Sequence[Shape], state_bytes: int) -> None:
        self._function, self.outputs, self._state_bytes = function, outputs, state_bytes
        self.differentiated = function  # the same, in the form that is quickest under a derivative
        self.size = 1  # in equations

    def in_jax(self, *operands: Array) -> Sequence[Array]:
        return self._function(*operands)

    def run(self, depth: int, *operands: Array) -> Sequence[Array]:
        batch = np.broadcast_shapes(*(operand.shape[:depth] for operand in operands))
        members = math.prod(batch)
        chunks = -(-members // max(1, CHUNK_BYTES // self._state_bytes))
        if chunks <= 1:
            return vectorized(self._function, depth)(*operands)
        # The last chunk is filled up with the last member, so that one compiled loop serves all.
        each = -(-members // chunks)
        numbers = np.minimum(np.arange(chunks * each), members - 1).reshape(chunks, each)
        flat = [operand.reshape(-1, *operand.shape[depth:]) for operand in operands]
        rows = [
            np.broadcast_to(np.arange(len(x)).reshape(own.shape[:depth]), batch).ravel()[numbers]
            for x, own in zip(flat, operands, strict=True)
        ]

        def one_chunk(rows: Sequence[Array]) -> list[Array]:
            taken = [x if len(x) == 1 else jnp.asarray(x)[own] for x, own in zip(flat, rows, strict=True)]
            return vectorized(self._function, 1)(*taken)

        results = jax.lax.map(one_chunk, rows)
        return [x.reshape(chunks * each, *x.shape[2:])[:members].reshape(*batch, *x.shape[2:]) for x in results]

    def jvp(self, depth: int, operands: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        active = active_among(tangents)
        shapes = [(operands[at].shape[depth:], operands[at].dtype) for at in active]
        (shape, dtype), *others = self.outputs
        # Each member gets a gradient of its own, which saves nothing where that is larger than its state.
        is_small = not depth or sum(math.prod(x) * own.itemsize for x, own in shapes) <= self._state_bytes
        if others or shape or not jnp.issubdtype(dtype, jnp.floating) or not is_small:
            function = varying(vectorized(self.differentiated, depth), operands, active)
            return jax.jvp(function, [operands[at] for at in active], [tangents[at] for at in active])

        def value_and_gradient(*member: Array) -> list[Array]:
            (value,), pull_back = jax.vjp(varying(self.differentiated, member, active), *(member[at] for at in active))
            return [value, *pull_back([jnp.ones_like(value)])]

        value, *gradients = _InChunks(value_and_gradient, [*self.outputs, *shapes], self._state_bytes)(
            *operands, depth=depth
        )
        products = (gradient * tangents[at] for gradient, at in zip(gradients, active, strict=True))
        return [value], [sum(x.real.sum(tuple(range(depth, x.ndim))).astype(dtype) for x in products)]


def _equations(jaxpr: Any) -> Iterator[Any]:
    yield from jaxpr.eqns
    for inner in subjaxprs(jaxpr):
        yield from _equations(inner)


def _output_bytes(equations: Sequence[Any]) -> list[int]:
    outputs = [x.aval for equation in equations if equation.primitive is CALL for x in equation.outvars]
    return [x.size * x.dtype.itemsize for x in outputs]


def _size(equations: Sequence[Any]) -> int:
    return sum(getattr(x.params.get("operation"), "size", 1) for x in equations)


def _without_short_scan(equation: Any) -> Any:
    body = list(_equations(equation.params["jaxpr"].jaxpr)) if equation.primitive.name == "scan" else []
    return written_out(equation, _size(body)) if _output_bytes(body) else equation


def _has_separate_states(jaxpr: Any, operands: Sequence[Array], state_bytes: int) -> bool:
    """Return whether each state lacks a traced operand that another depends on, as in the overlap of two inputs.

    Under `vmap`, JAX computes such a state only for the axes that it depends on. A chunk would do so for each member.
    """
    needs = {x: frozenset([x]) for x, value in zip(jaxpr.constvars, operands, strict=True) if is_traced(value)}
    of_states = set()
    for equation in jaxpr.eqns:
        own = frozenset().union(*(needs.get(x, ()) for x in equation.invars if not isinstance(x, Literal)))
        needs |= dict.fromkeys(equation.outvars, own)
        within = [equation, *(x for inner in jaxprs_in(equation.params) for x in _equations(inner))]
        if state_bytes in _output_bytes(within):
            of_states.add(own)
    return frozenset().union(*of_states) not in of_states


def in_chunks(function: Callable[[], Sequence[Array]]) -> Sequence[Array]:
    """Call a traceable function. If it uses the native engine, a later `vmap` of this call runs in chunks."""
    closed = jax.make_jaxpr(function)()
    jaxpr, operands, equations = closed.jaxpr, closed.consts, list(_equations(closed.jaxpr))

    def evaluate(*values: Array) -> list[Array]:
        return list(jax.core.eval_jaxpr(jaxpr, values))

    arrays = _output_bytes(equations)
    is_plain = all(isinstance(x.dtype, np.dtype) and not x.weak_type for x in closed.out_avals)
    if not (arrays and is_plain) or jaxpr.effects or any(x.primitive.name in _OPAQUE for x in equations):
        return evaluate(*operands)
    state_bytes = max(1, *arrays)
    if _has_separate_states(jaxpr, operands, state_bytes):
        return evaluate(*operands)
    operation = _InChunks(evaluate, [(x.shape, x.dtype) for x in closed.out_avals], state_bytes)
    operation.size, steps = _size(equations), jaxpr.replace(eqns=list(map(_without_short_scan, jaxpr.eqns)))
    operation.differentiated = lambda *values: list(jax.core.eval_jaxpr(steps, values))
    return operation(*operands)
