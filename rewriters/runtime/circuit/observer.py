"""The one hook through which tc-optimize watches recorded circuits during its trials."""

from collections.abc import Sequence
from typing import Any


class Observer:
    """Does nothing. A trial puts its own in `current`."""

    def recorded(self, circuit: Any, name: str, qubits: Sequence[Any]) -> None:
        """Note that a gate was put on a circuit's tape."""

    def computed(self, state: Any, engine: str) -> Any:
        """Note that an engine gave a state, and return the state to go on with."""
        return state

    def handed_back(self, reason: str) -> None:
        """Note that a circuit runs in TensorCircuit itself."""


current = Observer()
