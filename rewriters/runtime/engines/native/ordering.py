"""Finds the gates that may run ahead of others."""

from collections.abc import Callable

from .lowering import Gate

# Gates are looked for this far ahead, so that planning takes time in proportion to a circuit's length.
WINDOW = 1024


def split_ready(
    gates: list[Gate], accept: Callable[[Gate], object], window: int = WINDOW
) -> tuple[list[Gate], list[Gate]]:
    """Return the accepted gates that commute with all the gates that they pass, and the others, both in order.

    Two gates commute if both are diagonal on each qubit that they share. `accept` sees only gates that can run.
    """
    taken, left = [], []
    touched = targets = 0
    for gate in gates[:window]:
        if gate.targets & touched or gate.touched & targets or not accept(gate):
            left.append(gate)
            touched |= gate.touched
            targets |= gate.targets
        else:
            taken.append(gate)
    return taken, left + gates[window:]
