"""What public names do on untested versions of the libraries: the same as the code that they replaced.

These are the names that take the place of TensorCircuit's own code, or that rewrite JAX's programs.
"""

import importlib
from collections.abc import Callable
from typing import Any

import tensorcircuit as tc

Function = Callable[..., Any]


def _circuit(stock: Any) -> Function:
    return lambda *args, without="", **options: stock(*args, **options)


def _of_library(module: str, name: str) -> Function:
    return lambda *args, **options: getattr(importlib.import_module(module), name)(*args, **options)


def _unchanged(value: Any, **options: Any) -> Any:
    return value


def _nothing(*args: Any, **options: Any) -> None:
    """The script then goes on with its original code."""


STAND_INS: dict[str, Function] = {
    **dict.fromkeys(["CompiledCircuit", "ConeCircuit", "CarriedCircuit"], _circuit(tc.Circuit)),
    "CompiledDMCircuit": _circuit(tc.DMCircuit),
    "CompiledMPSCircuit": _circuit(tc.MPSCircuit),
    **dict.fromkeys(["native_spectrum", "shared_programs"], _unchanged),
    **dict.fromkeys(["gathered", "matrix_free", "shots_of", "compiled_once", "each_state_once"], _unchanged),
    **dict.fromkeys(["scan_pairs", "scan_table"], _nothing),
    **dict.fromkeys(["use_saved_trees", "announce", "scan_layers", "scan_iterations"], _nothing),
    "adjoint_expectation": _of_library("tensorcircuit.templates.measurements", "operator_expectation"),
    "evol_global": _of_library("tensorcircuit.timeevol", "evol_global"),
    "ode_evol_global": _of_library("tensorcircuit.timeevol", "ode_evol_global"),
    "odeint": _of_library("jax.experimental.ode", "odeint"),
    "jit_by_branch": _of_library("jax", "jit"),
}
