"""Tells from a gate of the original script that the runtime would hand its circuit back to TensorCircuit.

It names only what is certain, so that no trial is spent on such a circuit and none is missed for a false alarm.
"""

from collections.abc import Sequence
from typing import Any

WIDEST_MATRIX = 4  # as in the runtime's tape
MOST_QUBITS = 26  # of the runtime's full state
MOST_GATES_ACROSS = 8  # each at least doubles the bond of an exact MPS
_CONTROLLED = ("multicontrol", "cmz", "rzm")
_FULL_RANK = ("swap", "iswap", "su4")


def why_uncovered(circuit: Any, qubits: Sequence[Any], options: dict[str, Any], across: int) -> str | None:
    """`across` is the most gates so far that span one cut of the chain of qubits."""
    name = getattr((options.get("ir_dict") or {}).get("gatef"), "n", None) or options.get("name")
    if circuit.mps_inputs is not None or circuit._d != 2:
        return "they have qudits, or start from an MPS"
    if circuit._nqubits > MOST_QUBITS and across > MOST_GATES_ACROSS:
        return f"they have more than {MOST_QUBITS} qubits, and are too deep for an exact MPS"
    if name in _CONTROLLED:
        return None
    if options.get("mpo") or options.get("diagonal") or len(qubits) > WIDEST_MATRIX:
        return f"no engine takes the gate {name} on {len(qubits)} qubits"
    split = (options.get("split") or circuit.split or {}) if len(qubits) == 2 else {}
    kept = split.get("max_singular_values") or 4
    if split.get("max_truncation_err") is not None or kept < (4 if name in _FULL_RANK else 2):
        return f"split= may truncate {name}"
    return None
