"""Writes out a short `scan` over layers of a circuit before it is differentiated.

The gradient of a scan fills an array for the states of all its steps, and copies each into it and out again. That takes
about as long as the native engine needs for the gates. Written out, each state stays where the engine has put it.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ...arrays import Array
from ...jaxprs import calling, scan_layout

# Each step that is written out compiles for some hundredths of a second.
MOST_STEPS = 24
MOST_EQUATIONS = 1000


def _steps(equation: Any, *operands: Array) -> Sequence[Array]:
    body, (first_carried, first_scanned) = equation.params["jaxpr"], scan_layout(equation)
    carry, rows = operands[first_carried:first_scanned], [jnp.unstack(x) for x in operands[first_scanned:]]
    order, results = range(equation.params["length"]), {}
    for step in reversed(order) if equation.params["reverse"] else order:
        given = *operands[:first_carried], *carry, *(x[step] for x in rows)
        outputs = jax.core.eval_jaxpr(body.jaxpr, body.consts, *given)
        carry, results[step] = outputs[: len(carry)], outputs[len(carry) :]
    return [*carry, *map(jnp.stack, zip(*(results[step] for step in order), strict=True))]


def written_out(equation: Any, body_size: int) -> Any:
    """Return what stands for a scan whose body has so many equations: its steps if they are few, or else itself."""
    steps = equation.params["length"]
    is_short = 0 < steps <= MOST_STEPS and steps * body_size <= MOST_EQUATIONS
    return calling(equation, functools.partial(_steps, equation)) if is_short else equation
