"""Writes the condition under which a circuit may be turned into its dense state."""

import ast

from ...probes.harness.source_spans import dotted
from ..analysis.state_uses import FEWEST_QUBITS
from ..source_text import Edit
from .patch import Patch


def if_state_fits(patch: Patch, call: ast.Call, qubits: int) -> str:
    """Return an argument for a circuit's method that is true unless the circuit is wide, and wider than `qubits`."""
    receiver = getattr(call.func, "value", call.func)
    if (name := dotted(receiver)) is None:
        name, start, stop = patch.fresh("circuit"), patch.source.start(receiver), patch.source.stop(receiver)
        patch.edits += [Edit(start, start, f"({name} := "), Edit(stop, stop, ")")]
    return f"{name}._nqubits <= {max(qubits, FEWEST_QUBITS)}"
