"""Orders the gates of one stage into passes over a tile. cpp/tile.h explains how a tile is addressed."""

import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from .coefficients import Coefficients
from .lowering import Gate, Kind, mask_of
from .ordering import WINDOW, split_ready
from .plan_format import Pass, PassKind, Stage

MOST_ROTATIONS = 3  # as in cpp/rotations.h
MOST_TABLE_BITS = 7  # as in cpp/phases.h
# Filling a table of phases costs several times as much for each entry as applying it does for each block.
BLOCKS_PER_ENTRY_BITS = 2

_ROTATIONS = (Kind.ROTATION_X, Kind.ROTATION_Y)
_RELABELLINGS = (Kind.X, Kind.CNOT, Kind.SWAP)


def _span(columns: Sequence[int]) -> list[int]:
    """Return the XOR of each subset, with the first column as the lowest bit of the subset's number."""
    addresses = [0]
    for column in columns:
        addresses += [address ^ column for address in addresses]
    return addresses


def _steps(columns: Iterable[int]) -> list[int]:
    return list(itertools.accumulate(columns, operator.xor))


@functools.lru_cache(maxsize=4096)
def _steps_in_memory_order(columns: frozenset[int]) -> list[int]:
    """Return steps through the same addresses, by a basis that visits them in almost ascending order."""
    basis: list[int] = []
    for column in columns:
        for other in basis:
            column = min(column, column ^ other)
        basis = [*(min(other, other ^ column) for other in basis), column]
    return _steps(sorted(basis))


def _bits_of(mask: int) -> list[int]:
    return [bit for bit in range(mask.bit_length()) if mask >> bit & 1]


class TilePlanner:
    def __init__(self, tile_mask: int, lane_bits: int, block_bytes: int, coefficients: Coefficients) -> None:
        self._tile_mask, self._coefficients, self._first = tile_mask, coefficients, coefficients.count
        self._home = list(range(lane_bits))  # the qubits that are in the lanes between stages
        self._lanes = self._home
        self._columns = {bit: block_bytes << at for at, bit in enumerate(_bits_of(tile_mask)[lane_bits:])}
        self._table_bits = max(2, min(MOST_TABLE_BITS, len(self._columns) - BLOCKS_PER_ENTRY_BITS))
        self._passes: list[Pass] = []
        self._gates: list[Gate] = []

    def stage(self, gates: list[Gate]) -> Stage:
        self._gates = gates
        # The cheapest progress comes first. Rotations wait for a full pass, and phases until nothing else can run.
        moves = (self._relabel, self._full_rotations, self._matrices, self._free_lanes, self._rotations, self._phases)
        while self._gates:
            if not any(move() for move in moves):
                self._transpose(self._least_needed_lanes())
        if self._lanes != self._home:
            self._transpose(self._home)
        snapshots = sum(not own.is_unitary for own in self._passes)
        final_steps = _steps(self._columns[bit] for bit in sorted(self._columns))
        return Stage(self._tile_mask, self._first, self._next_coefficient, snapshots, self._passes, final_steps)

    @property
    def _next_coefficient(self) -> int:
        return self._coefficients.count - self._first

    def _ready(self, wanted: Callable[[Gate], object]) -> tuple[list[Gate], list[Gate]]:
        lanes = mask_of(self._lanes)
        return split_ready(self._gates, lambda gate: not gate.movers & lanes and wanted(gate))

    def _steps_without(self, bits: Iterable[int]) -> list[int]:
        return _steps_in_memory_order(frozenset(self._columns[bit] for bit in self._columns.keys() - set(bits)))

    def _corners(self, bits: Iterable[int]) -> list[int]:
        return _span([self._columns[bit] for bit in bits])

    def _relabel(self) -> bool:
        gates, self._gates = self._ready(lambda gate: gate.kind in _RELABELLINGS)
        columns = self._columns
        for gate in gates:
            first, last = gate.bits[0], gate.bits[-1]
            if gate.kind is Kind.SWAP:
                columns[first], columns[last] = columns[last], columns[first]
            elif gate.kind is Kind.CNOT and first in columns:
                columns[first] ^= columns[last]
            else:
                control = gate.touched & ~gate.targets
                self._passes.append(Pass(PassKind.FLIP, address=columns[last], outer=(control, control)))
        return bool(gates)

    def _full_rotations(self) -> bool:
        return self._rotations(MOST_ROTATIONS)

    def _rotations(self, multiple: int = 1) -> bool:
        found: dict[int, Gate] = {}
        self._ready(lambda gate: gate.kind in _ROTATIONS and found.setdefault(gate.targets, gate) is gate)
        # Those that are left over are the last in the circuit's order.
        gates = list(found.values())[: len(found) - len(found) % multiple]
        if gates:
            chosen = set(gates)
            self._gates = [gate for gate in self._gates[:WINDOW] if gate not in chosen] + self._gates[WINDOW:]
        # The first cache holds few blocks whose addresses differ in high bits only, so near and far qubits are mixed.
        gates.sort(key=lambda gate: self._columns[gate.bits[0]])
        count = -(-len(gates) // MOST_ROTATIONS)
        for first in range(count):
            group = sorted(gates[first::count], key=lambda gate: gate.kind is Kind.ROTATION_Y)
            bits, x_rotations = [gate.bits[0] for gate in group], sum(x.kind is Kind.ROTATION_X for x in group)
            corners, steps = self._corners(bits), self._steps_without(bits)
            self._passes.append(Pass(PassKind.ROTATIONS, self._next_coefficient, corners, steps, x_rotations))
            for gate in group:
                self._coefficients.add_angle(gate.summands)
        return bool(gates)

    def _matrices(self) -> bool:
        gates, self._gates = self._ready(lambda gate: gate.kind is Kind.MATRIX)
        for gate in gates:
            inner = [(bit, value) for bit, value in gate.controls if bit in self._columns]
            lanes = [(self._lanes.index(bit), value) for bit, value in gate.controls if bit in self._lanes]
            outer = [(bit, value) for bit, value in gate.controls if not self._tile_mask >> bit & 1]
            own = Pass(
                kind=PassKind.PARITY_MATRIX if gate.keeps_parity else PassKind.MATRIX,
                coefficient=self._next_coefficient,
                corners=self._corners(reversed(gate.bits)),
                steps=self._steps_without([*gate.bits, *(bit for bit, _ in inner)]),
                address=functools.reduce(operator.xor, (self._columns[bit] for bit, value in inner if value), 0),
                is_variable=self._coefficients.add_matrix(gate).is_variable,
                is_unitary=gate.is_unitary,
                outer=_condition(outer),
                lanes=_condition(lanes),
            )
            self._passes.append(own)
        return bool(gates)

    def _phases(self) -> bool:
        gates, self._gates = self._ready(lambda gate: gate.kind is Kind.PHASE)
        terms: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for gate in gates:
            for slot, weight in gate.summands:
                terms[gate.touched][slot] += weight
        inner = mask_of(list(self._columns))
        tables: list[tuple[int, list[int]]] = []  # the qubits of each, and its terms
        for term in sorted(terms, key=lambda term: term & inner):
            room = (
                at for at, (qubits, _) in enumerate(tables) if (qubits | term & inner).bit_count() <= self._table_bits
            )
            if (at := next(room, len(tables))) == len(tables):
                tables.append((0, []))
            tables[at] = tables[at][0] | term & inner, [*tables[at][1], term]
        for qubits, members in tables:
            self._add_phase_pass(_bits_of(qubits), {term: terms[term] for term in members})
        return bool(gates)

    def _add_phase_pass(self, bits: list[int], terms: dict[int, dict[int, float]]) -> None:
        def within(term: int, bits: Sequence[int]) -> int:
            return sum(1 << at for at, bit in enumerate(bits) if term >> bit & 1)

        # They are in the order of their qubits, and so of their places in the table.
        masks = [(within(term, bits), within(term, self._lanes), term & ~self._tile_mask) for term in terms]
        table_steps, is_variable = _steps(self._columns[bit] for bit in bits), any(map(any, terms.values()))
        own = Pass(PassKind.PHASES, self._next_coefficient, table_steps, self._steps_without(bits), terms=masks)
        self._passes.append(own._replace(is_variable=is_variable))
        for summands in terms.values():
            self._coefficients.add_angle(summands.items())

    def _next_uses(self) -> dict[int, int]:
        """Return, by qubit of the tile, the position of the next gate that needs it out of the lanes."""
        uses = dict.fromkeys(_bits_of(self._tile_mask), WINDOW)
        unseen = self._tile_mask
        for at, gate in enumerate(self._gates[:WINDOW]):
            if gate.movers & unseen:
                uses |= dict.fromkeys(_bits_of(gate.movers & unseen), at)
                if not (unseen := unseen & ~gate.movers):
                    break
        return uses

    def _least_needed_lanes(self, busy: int = 0) -> list[int]:
        """Choose the next qubits for the lanes. They are the home qubits or none of those, so home is one pass away."""
        uses = {bit: -1 if busy >> bit & 1 else use for bit, use in self._next_uses().items()}
        others = sorted(self._columns.keys() - set(self._home), key=lambda bit: (-uses[bit], self._columns[bit]))
        options = [lanes for lanes in (self._home, others[: len(self._home)]) if lanes != self._lanes]
        return max(
            (x for x in options if len(x) == len(self._home)), key=lambda lanes: min(map(uses.__getitem__, lanes))
        )

    def _free_lanes(self) -> bool:
        """Transpose if gates wait only for that, and if it holds up no other gate that could run now."""
        busy = 0

        def note(gate: Gate) -> bool:
            nonlocal busy
            busy |= gate.movers
            return False

        split_ready(self._gates, note)
        if not busy & mask_of(self._lanes) or busy & mask_of(lanes := self._least_needed_lanes(busy)):
            return False
        self._transpose(lanes)
        return True

    def _transpose(self, lanes: list[int]) -> None:
        self._passes.append(Pass(PassKind.TRANSPOSE, 0, self._corners(lanes), self._steps_without(lanes)))
        for leaving, entering in zip(self._lanes, lanes, strict=True):
            self._columns[leaving] = self._columns.pop(entering)
        self._lanes = lanes


def _condition(controls: Sequence[tuple[int, int]]) -> tuple[int, int]:
    return sum(1 << bit for bit, _ in controls), sum(value << bit for bit, value in controls)
