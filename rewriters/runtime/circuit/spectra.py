"""Reduced density matrices and their eigenvalues, which often take longer than the circuit before them."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from ..arrays import Array, is_staging, is_traced
from ..engines.native import engine as native
from ..jaxprs import calling

# Beyond this, LAPACK's blocked routine wins although it computes the eigenvectors.
MOST_ROWS = 2048
_MATRIX_PRODUCT = ((1,), (0,)), ((), ())


def _eigenvalues(matrix: Array) -> list[Array]:
    return [native.eigenvalues(matrix.astype(jnp.result_type(matrix, "complex64")))]


def _is_eigvalsh(equation: Any) -> bool:
    if equation.params.get("name") != "eigvalsh" or len(equation.invars) != 1:
        return False
    matrix = equation.invars[0].aval
    return matrix.dtype.name in ("float32", "float64", "complex64", "complex128") and 0 < matrix.shape[-1] <= MOST_ROWS


def _times_own_adjoint(equation: Any, makers: dict[int, Any]) -> bool:
    if equation.primitive.name != "dot_general" or equation.params["dimension_numbers"] != _MATRIX_PRODUCT:
        return False
    (left, right), steps = equation.invars, list[tuple[str, Any]]()
    while len(steps) < 2 and (maker := makers.get(id(right))):
        steps.append((maker.primitive.name, maker.params.get("permutation")))
        right = maker.invars[0] if maker.invars else None
    is_adjoint = right is left and set(steps) == {("conj", None), ("transpose", (1, 0))}
    return is_adjoint and left.aval.dtype.kind == "c" and left.aval.dtype == equation.outvars[0].aval.dtype


def _replaced(equation: Any, makers: dict[int, Any]) -> Any:
    if _is_eigvalsh(equation):
        function: Callable[..., list[Array]] = _eigenvalues
    elif _times_own_adjoint(equation, makers):
        function = lambda matrix, _: [native.overlaps(matrix)]  # noqa: E731
    else:
        return equation
    is_available = native.is_available(equation.invars[0].aval.dtype, with_jax=True)
    return calling(equation, function) if is_available else equation


def native_spectrum(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `eigvalsh`, or one of TensorCircuit's measures of entanglement. This acts only while JAX traces to compile.

    The function itself still runs, so its arguments and conventions stay those of the installed version.
    """

    @functools.wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        if not (args and is_traced(args[0]) and is_staging()):
            return function(*args, **kwargs)
        closed, shapes = jax.make_jaxpr(lambda: function(*args, **kwargs), return_shape=True)()
        makers = {id(result): equation for equation in closed.jaxpr.eqns for result in equation.outvars}
        jaxpr = closed.jaxpr.replace(eqns=[_replaced(equation, makers) for equation in closed.jaxpr.eqns])
        return jax.tree.unflatten(jax.tree.structure(shapes), jax.core.eval_jaxpr(jaxpr, closed.consts))

    return wrapped
