from collections.abc import Callable
from typing import Any

import numpy as np
import tensorcircuit as tc


def entries_of(circuit: Any, dense: Callable[[Any], Any], squared: bool = False) -> Any:
    """Index like `dense(circuit)`, the state or its probabilities as they are now, and contract only what is read."""
    is_plain = type(circuit) is tc.Circuit and circuit.circuit_param["dim"] in (None, 2)
    if not (is_plain and len(circuit._front) == circuit._nqubits and tc.backend.name in ("jax", "numpy")):
        return dense(circuit)
    vector = circuit.get_quvector()
    qubits = len(vector.out_edges)

    class Entries:
        def __getitem__(self, index: Any) -> Any:
            frozen = tc.Circuit(qubits, mps_inputs=vector)
            if type(index) is not bool and isinstance(index, int | np.integer) and -(2**qubits) <= index < 2**qubits:
                value = frozen.amplitude(format(int(index) % 2**qubits, f"0{qubits}b"))[()]
            else:
                value = frozen.state()[index]
            return abs(value) ** 2 if squared else value

    return Entries()
