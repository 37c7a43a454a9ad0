"""Watches the script's ODE solvers and matrix exponentials, which evolve a state without any gate."""

import functools
import sys
from typing import Any

from ..values import map_leaves, number_kind, shape_of
from .calls import Calls
from .gates import is_traced

# By package and name: the position and the keywords of the argument that is perturbed in place of gates.
_STATE = (1, ("initial_state", "y0"))
_INPUTS = {
    ("tensorcircuit", "ode_evol_global"): _STATE,
    ("tensorcircuit", "ode_evol_local"): _STATE,
    ("tensorcircuit", "evol_global"): (2, ("t",)),
    ("jax", "odeint"): _STATE,
    ("scipy", "solve_ivp"): (2, ("y0",)),
    ("diffrax", "diffeqsolve"): (5, ("y0",)),
    **{(package, "expm"): (0, ("A", "a")) for package in ("tensorcircuit", "jax", "scipy")},
}


class Solvers:
    def __init__(self, calls: Calls, noise: float) -> None:
        self.calls = calls
        self.noise = noise

    def watched(self, callee: Any, watched: Any) -> Any:
        """Return `watched`, wrapped so that its input is perturbed if `callee` is a solver."""
        if type(callee).__name__ not in ("function", "method", "PjitFunction", "_JitWrapper"):
            return watched
        key = str(getattr(callee, "__module__", "")).partition(".")[0], getattr(callee, "__name__", "")
        return functools.partial(self._call, watched, *_INPUTS[key]) if key in _INPUTS else watched

    def _call(self, solver: Any, position: int, keywords: tuple[str, ...], /, *args: Any, **kwargs: Any) -> Any:
        if self.noise:
            args = tuple(map_leaves(self._perturbed, x) if at == position else x for at, x in enumerate(args))
            kwargs |= {key: map_leaves(self._perturbed, kwargs[key]) for key in keywords if key in kwargs}
        self.calls.work += 1
        if is_traced():
            return solver(*args, **kwargs)
        phases = self.calls.phases
        phases.charge()
        phases.execution = "steady execution"
        result = solver(*args, **kwargs)
        if "jax" in sys.modules:  # otherwise the line that reads the result would be charged for it
            sys.modules["jax"].block_until_ready(result)
        phases.charge()
        return result

    def _perturbed(self, value: Any) -> Any:
        """Add noise, so that an adaptive solver takes other steps, as it does after another order of rounding."""
        import numpy as np

        if number_kind(value) not in ("f", "c"):
            return value
        draws = self.noise * np.random.default_rng(0).standard_normal(shape_of(value))
        return value + value * np.asarray(draws, getattr(value, "dtype", float)) + self.noise
