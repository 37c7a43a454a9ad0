from typing import Any

import numpy as np
import tensorcircuit as tc


def entries_of(circuit: Any, squared: bool = False) -> Any:
    """Indexes like the circuit's state as it is now, or like its probabilities, and contracts only what is read."""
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
