from typing import Any

import tensorcircuit as tc


def lowest_levels(operator: Any) -> Any:
    """An operator on pairs of qubits, without each pair's fourth level."""
    tensor = tc.backend.reshaped(tc.gates.any(operator).tensor, 4)
    sites = len(tensor.shape) // 2
    return tc.backend.reshape(tensor[(slice(3),) * 2 * sites], [3**sites, 3**sites])
