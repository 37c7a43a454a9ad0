"""What the guards share: whether JAX can take some code or a circuit, and whether it is tracing."""

from typing import Any

import jax
import numpy as np
import tensorcircuit as tc

# What code raises that needs the value of a tracer, or is given what JAX cannot hold. The guards then run the
# original code, which raises such an error again if it is the script's own.
NOT_TRACEABLE = (TypeError, LookupError, ValueError, AttributeError, OverflowError)
# A wider circuit is contracted as a network, and never held as a state.
MOST_QUBITS = 26


def backend_is_jax() -> bool:
    return bool(tc.backend.name == "jax")


def has_tracers(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_state_vector(circuit: Any) -> bool:
    """Return whether a circuit of qubits truncates nothing, and can be replaced by its dense state."""
    is_runtimes = type(circuit).__module__.startswith(__name__.partition(".helpers")[0] + ".")
    if not (type(circuit) is tc.Circuit or (is_runtimes and isinstance(circuit, tc.Circuit))):
        return False
    settings = circuit.circuit_param
    return bool(settings["nqubits"] <= MOST_QUBITS and not settings["split"] and settings["dim"] in (None, 2))


def signature_of(tree: Any) -> tuple[Any, ...]:
    """Return what must be equal for two sets of arguments to share a trace."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, *[(type(x), getattr(x, "shape", None), getattr(x, "dtype", None)) for x in leaves]


def as_array(items: Any) -> Any:
    """Return items of one shape as an array. Numbers stay with NumPy, where their values can be checked."""
    if isinstance(items, jax.Array | np.ndarray):
        return items
    return jax.numpy.asarray(items) if has_tracers(items) else np.array(items)
