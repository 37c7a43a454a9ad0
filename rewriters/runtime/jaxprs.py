"""Evaluates a jaxpr with some of its equations replaced by Python functions."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core

JITS = ("jit", "pjit")


class _Call(core.Primitive):  # type: ignore[misc]
    """Stands in a jaxpr for a Python function, which is called when the jaxpr is evaluated."""

    multiple_results = True

    def bind(self, *operands: Any, function: Callable[..., Sequence[Any]]) -> Sequence[Any]:
        return function(*operands)


_CALL = _Call("call_python")


def calling(equation: Any, function: Callable[..., Sequence[Any]], **fields: Any) -> Any:
    """Return an equation that calls `function` on its operands when the jaxpr is evaluated."""
    return equation.replace(primitive=_CALL, params={"function": function}, **fields)


def evaluate_inlined(closed: Any, replace: Callable[[Any], Any], *arguments: Any) -> list[Any]:
    """Evaluate a closed jaxpr as if none of its functions were jitted, with each equation passed through `replace`."""

    def inlined(equation: Any) -> Any:
        if equation.primitive.name not in JITS:
            return replace(equation)
        return calling(equation, lambda *operands: evaluate_inlined(equation.params["jaxpr"], replace, *operands))

    jaxpr = closed.jaxpr.replace(eqns=list(map(inlined, closed.jaxpr.eqns)))
    return list(jax.core.eval_jaxpr(jaxpr, closed.consts, *arguments))


def scan_layout(equation: Any) -> tuple[int, int]:
    """Return where the carry starts among the operands of a scan, and where the arrays start that it goes through."""

    def unstacked(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        return sum(x.aval.ndim == aval.ndim for x, aval in zip(outer, inner, strict=True))

    # Counted from the shapes, since JAX's versions keep these numbers in different parameters.
    body = equation.params["jaxpr"]
    carried, whole = unstacked(equation.outvars, body.out_avals), unstacked(equation.invars, body.in_avals)
    return whole - carried, whole
