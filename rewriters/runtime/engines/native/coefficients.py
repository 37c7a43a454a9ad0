"""Describes how the engine computes each pass's coefficients from the circuit's numbers."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...circuit.gate_forms import Form, on_pair
from ...circuit.tape import Op, Structure
from .lowering import Gate
from .plan_format import Angle, Factor, FactorKind, Product


def _as_constant(matrix: Any) -> bytes:
    return np.array([matrix.real, matrix.imag], float).tobytes()


@functools.lru_cache(maxsize=4096)
def _form_constants(form: Form, places: tuple[int, ...]) -> tuple[bytes, ...]:
    return tuple(_as_constant(on_pair(part, places)) for part in form.parts)


@functools.lru_cache(maxsize=4096)
def _generator_constant(generator: bytes, places: tuple[int, ...]) -> tuple[bytes, ...]:
    step = 4 >> len(places)
    return (_as_constant(-1j * on_pair(np.frombuffer(generator, complex).reshape(4, 4)[::step, ::step], places)),)


@functools.cache
def _entry_offsets(places: tuple[int, ...]) -> list[int]:
    side = 1 << len(places)
    return (on_pair(1 + np.arange(side * side).reshape(side, side), places) - 1).ravel().tolist()


class Coefficients:
    """Collects the angles and the matrices of a circuit, in the order of its passes."""

    def __init__(self, structure: Structure, first_entry: int) -> None:
        """The tape's angles start at slot 0, and its matrix entries at `first_entry`."""
        self._structure, self._first_entry = structure, first_entry
        self._places: dict[tuple[bytes, ...], int] = {}
        self.count = 0
        self.constants: list[bytes] = []
        self.angles: list[Angle] = []
        self.products: list[Product] = []

    def add_angle(self, summands: Iterable[tuple[int, float]]) -> None:
        self.angles.append(Angle(self.count, [(slot, float(weight)) for slot, weight in summands]))
        self.count += 2

    def add_matrix(self, gate: Gate) -> Product:
        side, is_wide = 1 << len(gate.bits), len(gate.bits) > 2
        factors = [] if is_wide else [self._factor(op, gate) for op in gate.ops]
        is_variable = any(op.form is None or op.slot for op in gate.ops)
        self.products.append(Product(self.count, side, is_variable, self._first_entry + gate.ops[0].slot, factors))
        self.count += 2 * side * side
        return self.products[-1]

    def _constant(self, constants: tuple[bytes, ...]) -> int:
        if constants not in self._places:
            self._places[constants] = len(self.constants)
            self.constants += constants
        return self._places[constants]

    def _factor(self, op: Op, gate: Gate) -> Factor:
        places = tuple(gate.bits.index(self._structure.qubits - 1 - qubit) for qubit in op.qubits)
        if op.form:
            constant = self._constant(_form_constants(op.form, places))
            return Factor(FactorKind.FORM, op.slot, constant, float(op.form.rate))
        if op.exponential:
            terms = self._structure.exponents[op.slot]
            generators = [(slot, self._constant(_generator_constant(x, places))) for slot, x in terms]
            return Factor(FactorKind.EXPONENTIAL, generators=generators)
        first = self._first_entry + op.slot
        return Factor(FactorKind.ENTRIES, entries=[-1 if k < 0 else first + k for k in _entry_offsets(places)])
