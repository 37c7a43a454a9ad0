"""Runs a JAX function so that it multiplies by its constant matrices without their zeros.

The function is traced, so it does not matter which helpers, loops or objects put its matrices together.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from ..library_versions import bind
from .ell_matrix import Rows, is_constant, is_large_square, rows_of
from .matrix_sum import MatrixSum

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "complex": lambda real, imaginary: real + 1j * imaginary,
}
_PARTS = {"real": jnp.real, "imag": jnp.imag, "conj": jnp.conj}
_LINEAR = {*_ARITHMETIC, *_PARTS, "convert_element_type", "dot_general"}


class _Operation(NamedTuple):
    primitive: Any
    params: tuple[tuple[str, Any], ...]
    operands: tuple[int, ...]  # places in the list of all values


@dataclass(frozen=True)
class Formula:
    """A function's operations without any of its numbers. Equal formulas can share a compiled program."""

    steps: tuple[_Operation, ...]
    types: tuple[Any, ...]  # of all values: the constants, the arguments, and the steps' results
    results: tuple[int, ...]
    structure: Any

    def __call__(self, constants: Sequence[Any], *arguments: Any) -> Any:
        values = [*constants, *arguments]
        for step in self.steps:
            operands = [values[place] for place in step.operands]
            result = _by_terms(step, operands) if any(map(_is_sparse, operands)) else None
            if result is None:
                operands = [_formed(values[place], self.types[place].dtype) for place in step.operands]
                result = bind(step.primitive, operands, dict(step.params))
            elif not _is_sparse(result):
                result = result.astype(self.types[len(values)].dtype)
            values += result if step.primitive.multiple_results else [result]
        return self.structure.unflatten(_formed(values[place], self.types[place].dtype) for place in self.results)


def in_real_terms(value: Any) -> Any:
    """Return a sparse matrix as a MatrixSum of real Rows, a stack as a list of such, and all else as it is."""
    if not (is_constant(value) and value.ndim in (2, 3) and is_large_square(value.shape[-2:]) and value.size):
        return value
    entries = np.asarray(value)
    if entries.ndim == 3:
        layers = [in_real_terms(layer) for layer in entries]
        return layers if all(map(_is_sparse, layers)) else value
    if (rows := rows_of(entries)) is None:
        return value
    parts: list[tuple[complex, Rows]] = [(1.0, Rows(rows.diagonal.real, rows.columns, rows.values.real))]
    if rows.diagonal.imag.any() or rows.values.imag.any():
        parts.append((1j, Rows(rows.diagonal.imag, rows.columns, rows.values.imag)))
    return MatrixSum(tuple(parts))


def _is_sparse(value: Any) -> bool:
    return isinstance(value, MatrixSum | list)


def _formed(value: Any, dtype: Any) -> Any:
    if isinstance(value, list):
        return jnp.stack([_formed(layer, dtype) for layer in value])
    return jnp.asarray(value.dense(), dtype) if isinstance(value, MatrixSum) else value


def _by_terms(step: _Operation, operands: list[Any]) -> Any:
    """Return the result of an operation that can do without the dense matrix, and otherwise None."""
    name, params = step.primitive.name, dict(step.params)
    operands = [x if _is_sparse(x) else jnp.asarray(x) for x in operands]
    if name == "copy" or (name == "convert_element_type" and jnp.issubdtype(params["new_dtype"], jnp.complexfloating)):
        return operands[0]
    if name == "convert_element_type" and jnp.issubdtype(params["new_dtype"], jnp.floating):
        name = "real"
    if name == "dot_general" and not any(params["dimension_numbers"][1]):
        return _product(operands, [tuple(axes) for axes in params["dimension_numbers"][0]])
    if any(isinstance(x, list) for x in operands):
        return None
    if name in _PARTS:
        part = _PARTS[name]
        return MatrixSum(
            tuple((part(a), x) if isinstance(x, Rows) else (1.0, part(a * x)) for a, x in operands[0].terms)
        )
    if name in _ARITHMETIC and all(_is_sparse(x) or jnp.issubdtype(x.dtype, jnp.inexact) for x in operands):
        return _ARITHMETIC[name](*(x if _is_sparse(x) or x.size > 1 else x.reshape(()) for x in operands))
    return None


def _product(operands: list[Any], axes: list[tuple[int, ...]]) -> Any:
    ranks = [3 if isinstance(x, list) else 2 if isinstance(x, MatrixSum) else x.ndim for x in operands]
    left, right = operands
    if sorted(ranks) == [1, 3] and axes == [(0,), (0,)]:
        weights, layers = operands if ranks[0] == 1 else operands[::-1]
        return sum(weight * layer for weight, layer in zip(weights, layers, strict=True))
    if max(ranks) <= 2 and axes == [(ranks[0] - 1,), (0,)]:
        return left @ right
    return right @ left if ranks == [1, 2] and axes == [(0,), (1,)] else None


def _traced(function: Callable[..., Any], arguments: Any, folding: Callable[[], Any]) -> Any:
    def flattened(*arguments: Any) -> Any:
        with jax.disable_jit(), folding():  # a jit within would hide its matrices
            return function(*arguments)

    return jax.make_jaxpr(flattened, return_shape=True)(*arguments)


def _step_of(equation: Any, places: dict[int, int]) -> _Operation:
    """Return an equation as an operation. Adding the zero with which Python's `sum` starts becomes a copy."""
    others = [x for x in equation.invars if not (isinstance(x, core.Literal) and np.ndim(x.val) == 0 and x.val == 0)]
    if equation.primitive.name == "add" and len(others) == 1:
        return _Operation(core.primitives.copy_p, (), (places[id(others[0])],))
    return _Operation(equation.primitive, tuple(equation.params.items()), tuple(places[id(x)] for x in equation.invars))


def formula_of(function: Callable[..., Any], *arguments: Any) -> tuple[Formula, list[Any]]:
    """Return the formula, which takes the arguments' leaves, and the numbers and arrays that the function reads."""
    closed, shapes = _traced(function, arguments, contextlib.nullcontext)
    others = [x for equation in closed.jaxpr.eqns if equation.primitive.name not in _LINEAR for x in equation.outvars]
    if any(is_large_square(x.aval.shape) for x in others):
        # It builds matrices, as by kron. Those that depend on no argument are to be built now.
        closed, shapes = _traced(function, arguments, jax.ensure_compile_time_eval)
    jaxpr = closed.jaxpr
    read = [x for equation in jaxpr.eqns for x in equation.invars] + list(jaxpr.outvars)
    literals = [x for x in read if isinstance(x, core.Literal)]
    atoms = [*literals, *jaxpr.constvars, *jaxpr.invars, *(x for equation in jaxpr.eqns for x in equation.outvars)]
    places = {id(atom): place for place, atom in enumerate(atoms)}
    steps = (_step_of(equation, places) for equation in jaxpr.eqns)
    results = tuple(places[id(x)] for x in jaxpr.outvars)
    formula = Formula(tuple(steps), tuple(x.aval for x in atoms), results, jax.tree.structure(shapes))
    given = zip([*(x.val for x in literals), *closed.consts], formula.types, strict=False)
    return formula, [in_real_terms(x if isinstance(x, jax.Array) else np.asarray(x, kind.dtype)) for x, kind in given]


def matrix_free(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function that JAX traces, such as the field of an ODE, so that it skips its matrices' zeros."""

    @functools.wraps(function)
    def without_zeros(*args: Any, **kwargs: Any) -> Any:
        formula, constants = formula_of(lambda: function(*args, **kwargs))
        return formula(constants)

    return without_zeros
