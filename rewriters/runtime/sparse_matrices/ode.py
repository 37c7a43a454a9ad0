"""Drop-ins for the ODE solvers of TensorCircuit and JAX, which take the same steps with a matrix-free field.

A solver compiles anew for each function that it is given, and TensorCircuit gives it a new one each time.
Here fields that differ only in their numbers share one compiled solver.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import tensorcircuit as tc
from jax.experimental import ode

from ..helpers.tracing import has_tracers
from ..library_versions import solve_ode
from .jaxpr_rewrite import Formula, formula_of, in_real_terms, matrix_free

Function = Callable[..., Any]


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _compiled(
    solver: Function, formula: Formula, options: Any, constants: Any, args: Any, start: Any, times: Any
) -> Any:
    return solver(lambda y, t: formula(constants, *jax.tree.leaves(y), t, *args), start, times, **dict(options))


def _solve(solver: Function, field: Function, point: Any, start: Any, times: Any, args: Any, options: Any) -> Any:
    """Run a solver. `point` has the types of the state and of the time, as the solver passes them to the field."""
    # diffrax also takes arguments that are no arrays, and another back end could not be traced.
    is_jaxs = options.get("ode_backend", "jaxode") == "jaxode" and (solver is ode.odeint or tc.backend.name == "jax")
    is_static = all(isinstance(x, str | int | float | None) for x in options.values())
    # A gradient would integrate an equation for every argument of the shared solver, the matrices too.
    if is_jaxs and is_static and not has_tracers((start, times, args)):
        formula, constants = formula_of(field, *point, *args)
        if not has_tracers(constants):
            args = [in_real_terms(leaf) for leaf in jax.tree.leaves(args)]
            return _compiled(solver, formula, tuple(options.items()), constants, args, start, times)
    return solver(matrix_free(field), start, times, *args, **options)


def odeint(func: Function, y0: Any, t: Any, *args: Any, **options: Any) -> Any:
    """Do what `jax.experimental.ode.odeint` does."""
    return _solve(ode.odeint, func, (y0, jax.ShapeDtypeStruct((), t.dtype)), y0, t, args, options)


def ode_evol_global(
    hamiltonian: Function,
    initial_state: Any,
    times: Any,
    callback: Function | None = None,
    *args: Any,
    mode: str = "hamiltonian",
    **options: Any,
) -> Any:
    """Do what `tc.timeevol.ode_evol_global` does."""

    def schroedinger(y: Any, t: Any, *args: Any) -> Any:
        h = hamiltonian(t, *args)
        return -1j * (h @ y if hasattr(h, "__matmul__") else tc.quantum.aslinearoperator(h, (len(y), len(y))) @ y)

    if mode not in ("hamiltonian", "raw"):
        raise ValueError("mode must be 'hamiltonian' or 'raw'.")
    point = jax.ShapeDtypeStruct(np.shape(initial_state), tc.dtypestr), jax.ShapeDtypeStruct((), tc.rdtypestr)
    field = hamiltonian if mode == "raw" else schroedinger
    states = _solve(solve_ode, field, point, initial_state, times, args, options)
    return states if callback is None else tc.backend.stack([callback(state) for state in states])


def evol_global(c: Any, h_fun: Function, t: Any, *args: Any, **options: Any) -> Any:
    """Do what `tc.timeevol.evol_global` does."""
    return type(c)(c._nqubits, inputs=ode_evol_global(h_fun, c.state(), t, None, *args, **options)[-1])
