"""Tells from a plain TensorCircuit circuit whether light cones are exact for it."""

from typing import Any

import tensorcircuit as tc


def has_only_unitary_gates(circuit: Any) -> bool:
    """Whether all gates are surely unitary, which a light cone assumes."""
    if type(circuit) is not tc.Circuit or circuit.split is not None:
        return False
    for gate in circuit.to_qir():
        given = gate.get("parameters", {})
        is_complex = any("complex" in str(getattr(x, "dtype", type(x))) for x in given.values())
        if is_complex or gate["split"] or "gatef" not in gate or given.keys() - {"theta", "alpha", "phi", "lbd"}:
            return False
    return all(getattr(node, "flag", "") != "post-select" for node in circuit._nodes)
