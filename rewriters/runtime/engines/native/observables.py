"""The expectations of many Pauli strings at once, in the native engine. cpp/observables.h explains the method."""

from collections import defaultdict
from collections.abc import Sequence

from ...arrays import Array, padded_to
from ...circuit.observables import String
from ..xla import pauli_expectations as xla
from .library import Library
from .operation import OperationWithAdjoint
from .plan_format import FlipGroup, ObservablePlan, PauliString, packed

MOST_SEGMENT_BITS = 8  # as in cpp/observables.h
RUN_BITS = 3  # likewise


def padded_qubits(qubits: int, lane_bits: int) -> int:
    return max(qubits, lane_bits + RUN_BITS - 1)


def segment_bits(qubits: int, lane_bits: int) -> int:
    return min(MOST_SEGMENT_BITS, qubits + 1 - lane_bits)


def _extracted(index: int, mask: int) -> int:
    bits = [bit for bit in range(mask.bit_length()) if mask >> bit & 1]
    return sum((index >> bit & 1) << at for at, bit in enumerate(bits))


def _plan(strings: Sequence[String], qubits: int, lane_bits: int) -> ObservablePlan:
    segment = segment_bits(qubits, lane_bits)
    in_segment, in_run = (1 << (lane_bits + segment)) - 1, (1 << (lane_bits + RUN_BITS)) - 1
    by_flip = defaultdict(list)
    for number, string in enumerate(strings):
        # An odd number of Y exchanges the real and the imaginary parts, which the lowest bit tells apart.
        exchange = string.y_count % 2
        by_flip[string.flips << 1 | exchange].append(
            (number, (-1) ** (string.y_count // 2), string.signs << 1 | exchange)
        )
    groups = []
    for flip, members in by_flip.items():
        table_mask = in_run
        for _, _, signs in members:
            table_mask |= signs & in_segment
        own = [
            PauliString(
                number, sign, _extracted(signs, table_mask) >> lane_bits, signs % (1 << lane_bits), signs & ~in_segment
            )
            for number, sign, signs in members
        ]
        groups.append(FlipGroup(flip, table_mask, strings=own))
    return ObservablePlan(qubits, segment, len(strings), groups)


class Expectations(OperationWithAdjoint):
    """Maps a state to the expectations of the strings."""

    def __init__(self, native: Library, qubits: int, strings: tuple[String, ...]) -> None:
        self._native, self._strings = native, strings
        self._size, self._padded_size = 1 << qubits, 1 << padded_qubits(qubits, native.lane_bits)
        self._plan = packed(_plan(strings, padded_qubits(qubits, native.lane_bits), native.lane_bits))
        self.outputs = [((len(strings),), native.real)]

    def run(self, depth: int, state: Array) -> list[Array]:
        inputs = [self._plan, padded_to(state, self._padded_size)]
        return self._native.call("expectations", inputs, [(len(self._strings), self._native.real)])

    def in_jax(self, state: Array) -> list[Array]:
        return [xla.expectations(state, self._strings)]

    def run_adjoint(self, residuals: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
        inputs = [self._plan, padded_to(residuals[0], self._padded_size), cotangents[0]]
        (of_state,) = self._native.call("expectations_adjoint", inputs, [(self._padded_size, self._native.complex)])
        return [of_state[..., : self._size]]
