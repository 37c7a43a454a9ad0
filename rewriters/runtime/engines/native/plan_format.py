"""The tables that the C++ engine reads, and how they are packed into one array. cpp/plan.h mirrors them.

A slot is an index into the circuit's numbers, which change from call to call. A coefficient is what the engine
computes from them once for each call. An address is a byte offset in a tile.
"""

import enum
import struct
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Array, padded_to

LEAST_WORDS = 1024


class Angle(NamedTuple):
    coefficient: int
    summands: list[tuple[int, float]]  # slots and their weights


class FactorKind(enum.IntEnum):
    FORM = 0  # three constants A, B and C give A + B cos(rate x angle) + C sin(rate x angle)
    ENTRIES = 1
    EXPONENTIAL = 2


class Factor(NamedTuple):
    """A 4 x 4 matrix."""

    kind: FactorKind
    slot: int = 0
    constant: int = 0
    rate: float = 0.0
    entries: Sequence[int] = []  # their slots, or -1 for a zero
    generators: Sequence[tuple[int, int]] = []  # the exponent is the sum of these slots times these constants


class Product(NamedTuple):
    """The matrix of one pass: its factors in the order in which they act or, without any, the entries at `slot`."""

    coefficient: int
    side: int
    is_variable: bool
    slot: int
    factors: list[Factor]


class PassKind(enum.IntEnum):
    ROTATIONS = 0
    PHASES = 1
    FLIP = 2
    TRANSPOSE = 3
    MATRIX = 4
    PARITY_MATRIX = 5


class Pass(NamedTuple):
    kind: PassKind
    coefficient: int = 0  # the first, counted within the stage
    corners: Sequence[int] = []  # the addresses of the blocks that it mixes, relative to the first
    steps: Sequence[int] = []  # lead from one such group to the next
    x_rotations: int = 0  # so many of its rotations are about X
    address: int = 0  # of the controls that must be 1, or of the qubit that is flipped
    is_variable: bool = True  # it needs a gradient
    is_unitary: bool = True
    outer: tuple[int, int] = (0, 0)  # the mask and the value of the controls outside the tile
    lanes: tuple[int, int] = (0, 0)  # likewise in the lanes
    terms: Sequence[tuple[int, int, int]] = []  # of each phase, its qubits in the table, in the lanes and outside


class Stage(NamedTuple):
    tile_mask: int
    first_coefficient: int
    coefficients: int
    snapshots: int  # the number of passes that cannot be undone
    passes: list[Pass]
    final_steps: list[int]  # lead through the tile's blocks, in the state's order, after the last pass


class CircuitPlan(NamedTuple):
    qubits: int
    numbers: int
    imaginary: int  # the slot of the first imaginary part, or 0 if all numbers are real
    coefficients: int
    is_unitary: bool
    constants: list[bytes]
    angles: list[Angle]
    products: list[Product]
    stages: list[Stage]


class Jump(NamedTuple):
    first_mask: int  # of its qubit, in the index of a state's real numbers
    second_mask: int  # 0 if it has one qubit
    operators: int
    slot: int  # of their entries, which follow each other
    draw: int  # the index of its random number


class JumpPlan(NamedTuple):
    qubits: int
    entries: int  # it reads no more than so many
    draws: int
    jumps: list[Jump]


class PauliString(NamedTuple):
    number: int  # among the expectations
    sign: int
    table_entry: int
    lane_mask: int
    outer_mask: int


class FlipGroup(NamedTuple):
    flip: int
    table_mask: int  # the index bits on which the weights depend
    table: int = 0  # where its table starts, if the tables are given
    strings: Sequence[PauliString] = []


class ObservablePlan(NamedTuple):
    qubits: int
    segment_bits: int
    values: int  # the number of strings, or of the tables' entries
    groups: list[FlipGroup]


def packed(plan: CircuitPlan | JumpPlan | ObservablePlan) -> Array:
    """Lay out tuples as C structs of 32-bit words, and each list as an offset and a count."""
    words: list[int] = []
    waiting: deque[tuple[int, list[Any]]] = deque()

    def add(fields: Sequence[Any]) -> None:
        for field in fields:
            if isinstance(field, int):
                words.append(field)
            elif isinstance(field, list):
                if field:
                    waiting.append((len(words), field))
                words.extend((0, len(field)))
            elif isinstance(field, tuple):
                add(field)
            else:
                words.extend(memoryview(struct.pack("d", field) if isinstance(field, float) else field).cast("i"))

    add(plan)
    while waiting:
        place, items = waiting.popleft()
        words[place] = len(words) - place
        add(items)
    # With few sizes of plans, different circuits can share a compiled program.
    return padded_to(np.array(words, np.int32), max(LEAST_WORDS, 1 << len(words).bit_length()))
