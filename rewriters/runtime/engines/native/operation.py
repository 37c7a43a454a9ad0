"""A JAX primitive for code that JAX cannot see into, with rules for batching and for derivatives of any order.

An operation runs a whole batch at once. Each operand then has `depth` leading axes, of length 1 where the members
share it. Gradients use the operation's own adjoint. Higher derivatives, other devices than the CPU and, unless
the operation has its own, forward mode use its twin in plain JAX.
"""

import abc
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from ...arrays import Array

Shape = tuple[tuple[int, ...], Any]  # and dtype, of one member

CALL = core.Primitive("native_call")
CALL.multiple_results = True


class Operation(abc.ABC):
    outputs: Sequence[Shape]

    @abc.abstractmethod
    def run(self, depth: int, *operands: Array) -> Sequence[Array]:
        """Compute the outputs of a batch on the CPU, from NumPy arrays or from tracers."""

    @abc.abstractmethod
    def in_jax(self, *operands: Array) -> Sequence[Array]:
        """Compute the outputs of one member with JAX's own operations."""

    def __call__(self, *operands: Array, depth: int = 0) -> Sequence[Array]:
        return CALL.bind(*operands, operation=self, depth=depth)

    def jvp(self, depth: int, operands: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        active = active_among(tangents)
        function = varying(vectorized(self.in_jax, depth), operands, active)
        return jax.jvp(function, [operands[at] for at in active], [tangents[at] for at in active])


def active_among(tangents: Sequence[Any]) -> tuple[int, ...]:
    return tuple(at for at, tangent in enumerate(tangents) if type(tangent) is not ad.Zero)


def varying(function: Callable[..., Any], operands: Sequence[Array], active: Sequence[int]) -> Callable[..., Any]:
    """Return the function of only the operands at the active positions."""

    def of_active(*values: Array) -> Any:
        given = dict(zip(active, values, strict=True))
        return function(*(given.get(at, operand) for at, operand in enumerate(operands)))

    return of_active


def vectorized(function: Callable[..., Sequence[Array]], depth: int) -> Callable[..., list[Array]]:
    """Map a function of one member over the leading axes."""

    def mapped(*operands: Array) -> list[Array]:
        if not depth:
            return list(function(*operands))
        axes = [None if len(operand) == 1 else 0 for operand in operands]
        size = np.broadcast_shapes(*(operand.shape[:1] for operand in operands))[0]
        members = [operand[0] if axis is None else operand for operand, axis in zip(operands, axes, strict=True)]
        return list(jax.vmap(vectorized(function, depth - 1), tuple(axes), axis_size=size)(*members))

    return mapped


class OperationWithAdjoint(Operation):
    def residuals(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[Array]:
        """Choose the arrays that the adjoint needs."""
        return list(inputs)

    def inputs_from(self, *residuals: Array) -> list[Array]:
        """Compute one member's inputs again, in plain JAX."""
        return list(residuals)

    @abc.abstractmethod
    def run_adjoint(self, residuals: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
        """Compute the cotangents of all inputs, for each member of a batch."""

    def run_tangent(self, residuals: Sequence[Array], tangents: dict[int, Array]) -> Sequence[Array] | None:
        """Compute the tangents of the outputs from those of some inputs. Return None to leave that to the twin."""
        return None

    def jvp(self, depth: int, operands: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        outputs, active = self(*operands, depth=depth), active_among(tangents)
        linear = _Linearized(self, active, tuple((x.shape[depth:], x.dtype) for x in operands))
        return outputs, linear(*self.residuals(operands, outputs), *(tangents[at] for at in active), depth=depth)


@dataclass(frozen=True)
class _Linearized(Operation):
    """Maps the residuals and the tangents of the active inputs to the tangents of the outputs."""

    base: OperationWithAdjoint
    active: tuple[int, ...]
    inputs: tuple[Shape, ...]

    @property
    def outputs(self) -> Sequence[Shape]:  # type: ignore[override]
        return self.base.outputs

    def at(self, residuals: Sequence[Array]) -> tuple[Callable[..., Any], list[Array]]:
        """Return the base as a function of its active inputs, and those."""
        inputs = self.base.inputs_from(*residuals)
        return varying(self.base.in_jax, inputs, self.active), [inputs[at] for at in self.active]

    def in_jax(self, *operands: Array) -> Sequence[Array]:
        count = len(self.active)
        return jax.jvp(*self.at(operands[:-count]), list(operands[-count:]))[1]

    def run(self, depth: int, *operands: Array) -> Sequence[Array]:
        count = len(self.active)
        own = self.base.run_tangent(operands[:-count], dict(zip(self.active, operands[-count:], strict=True)))
        return own or vectorized(self.in_jax, depth)(*map(jnp.asarray, operands))


@dataclass(frozen=True)
class _Adjoint(Operation):
    """Maps the residuals and the cotangents of the outputs to the cotangents of the active inputs."""

    linear: _Linearized

    @property
    def outputs(self) -> Sequence[Shape]:  # type: ignore[override]
        return [self.linear.inputs[at] for at in self.linear.active]

    def in_jax(self, *operands: Array) -> Sequence[Array]:
        count = len(self.linear.outputs)
        function, inputs = self.linear.at(operands[:-count])
        return jax.vjp(function, *inputs)[1](list(operands[-count:]))

    def run(self, depth: int, *operands: Array) -> Sequence[Array]:
        count = len(self.linear.outputs)
        cotangents = self.linear.base.run_adjoint(operands[:-count], operands[-count:])
        return [cotangents[at] for at in self.linear.active]


def _transpose(cotangents: Sequence[Any], *operands: Any, operation: _Linearized, depth: int) -> list[Any]:
    residuals, tangents = operands[: -len(operation.active)], operands[-len(operation.active) :]
    results = _Adjoint(operation)(*residuals, *map(ad.instantiate_zeros, cotangents), depth=depth)

    def for_operand(result: Array, tangent: Any) -> Array | None:
        if not ad.is_undefined_primal(tangent):
            return None
        shared = tuple(axis for axis in range(depth) if tangent.aval.shape[axis] == 1)
        return result.sum(shared, keepdims=True) if shared else result

    return [*(None for _ in residuals), *map(for_operand, results, tangents)]


def _batch(operands: Sequence[Array], axes: Sequence[Any], operation: Operation, depth: int) -> tuple[Any, Any]:
    moved = [x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(operands, axes, strict=True)]
    outputs = operation(*moved, depth=depth + 1)
    return outputs, [0] * len(outputs)


def _shapes(*operands: Any, operation: Operation, depth: int) -> list[Any]:
    batch = np.broadcast_shapes(*(operand.shape[:depth] for operand in operands))
    return [jax.core.ShapedArray((*batch, *shape), dtype) for shape, dtype in operation.outputs]


def _run(*operands: Array, operation: Operation, depth: int) -> Sequence[Array]:
    return operation.run(depth, *operands)


def _run_in_jax(*operands: Array, operation: Operation, depth: int) -> Sequence[Array]:
    return vectorized(operation.in_jax, depth)(*operands)


def _run_eagerly(*operands: Array, **parameters: Any) -> Sequence[Array]:
    return jax.device_put(list(_run(*operands, **parameters)))


CALL.def_impl(_run_eagerly)
CALL.def_abstract_eval(_shapes)
ad.primitive_jvps[CALL] = lambda operands, tangents, operation, depth: operation.jvp(depth, operands, tangents)
ad.primitive_transposes[CALL] = _transpose
batching.primitive_batchers[CALL] = _batch
_lowering = functools.partial(mlir.lower_fun, multiple_results=True)
mlir.register_lowering(CALL, _lowering(_run), platform="cpu")
mlir.register_lowering(CALL, _lowering(_run_in_jax))
