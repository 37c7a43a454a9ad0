"""Splits a circuit into stages, each of which reads the state from memory once, a tile at a time."""

from typing import NamedTuple

from ...arrays import Array
from ...circuit.tape import Structure
from .coefficients import Coefficients
from .lowering import Gate, Kind, lowered
from .ordering import split_ready
from .plan_format import CircuitPlan, Stage, packed
from .tile_passes import TilePlanner

# A tile and its cotangent fit in the second cache of any recent CPU.
TILE_BYTES = 128 << 10
# A tile consists of runs of at least so many adjacent bytes of the state.
RUN_BYTES = 512
# The gradient keeps a copy of the tile for each gate of a stage that cannot be undone.
MOST_SNAPSHOTS = 16


class Numbers(NamedTuple):
    """The layout of a circuit's numbers: its angles, its matrix entries, and then any imaginary parts of both."""

    angles: int
    entries: int
    has_imaginary: bool

    @property
    def size(self) -> int:
        return (self.angles + self.entries) * (2 if self.has_imaginary else 1)


def _next_stage(gates: list[Gate], qubits: int, tile_bits: int, run_bits: int) -> tuple[int, list[Gate], list[Gate]]:
    """Return a tile's qubits, which the first gates choose, the gates that run in it, and the others."""
    tile, snapshots = (1 << run_bits) - 1, 0

    def fits(gate: Gate) -> bool:
        nonlocal tile, snapshots
        if (tile | gate.targets).bit_count() > tile_bits or snapshots + (not gate.is_unitary) > MOST_SNAPSHOTS:
            return False
        tile, snapshots = tile | gate.targets, snapshots + (not gate.is_unitary)
        return True

    taken, left = split_ready(gates, fits, len(gates))
    for bit in range(qubits):
        tile |= (tile.bit_count() < tile_bits) << bit
    if left:  # phases that no gate of this stage waits for can share a pass with those of the next
        late, early = split_ready(taken[::-1], lambda gate: gate.kind is Kind.PHASE, len(taken))
        taken, left = early[::-1], late[::-1] + left
    return tile, taken, left


def plan_for(structure: Structure, numbers: Numbers, lane_bits: int, amplitude_bytes: int) -> tuple[Array, int]:
    """Return the packed plan, and its number of qubits. A small circuit gets idle ones, to fill the vectors."""
    gates, coefficients = lowered(structure), Coefficients(structure, numbers.angles)
    widest = max((gate.movers.bit_count() for gate in gates), default=1)
    # Whichever qubits a gate needs, enough others must be left for the lanes.
    least = 2 * lane_bits + max(widest, 1) - 1
    qubits = max(structure.qubits, least)
    run_bits = max(lane_bits, (RUN_BYTES // amplitude_bytes).bit_length() - 1)
    tile_bits = min(qubits, max(least, run_bits + widest, (TILE_BYTES // amplitude_bytes).bit_length() - 1))
    stages: list[Stage] = []
    while gates or not stages:
        tile, own, gates = _next_stage(gates, qubits, tile_bits, min(run_bits, qubits))
        stages.append(TilePlanner(tile, lane_bits, amplitude_bytes << lane_bits, coefficients).stage(own))
    plan = CircuitPlan(
        qubits=qubits,
        numbers=numbers.size,
        imaginary=numbers.size // 2 if numbers.has_imaginary else 0,
        coefficients=coefficients.count,
        is_unitary=structure.unitary,
        constants=coefficients.constants,
        angles=coefficients.angles,
        products=coefficients.products,
        stages=stages,
    )
    return packed(plan), qubits
