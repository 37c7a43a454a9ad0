"""Runs a circuit in the native engine, as an operation that JAX can differentiate and batch."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from ...arrays import Array, library, padded_to
from ...circuit.options import Passes
from ...circuit.tape import Evolution, Structure
from ..xla import engine as xla
from .library import Library
from .operation import OperationWithAdjoint
from .stages import Numbers, plan_for


class Evolve(OperationWithAdjoint):
    """Maps the circuit's numbers, and its start if it has one, to its final state."""

    def __init__(self, native: Library, structure: Structure, numbers: Numbers, has_start: bool) -> None:
        self._native, self._structure, self._numbers, self._has_start = native, structure, numbers, has_start
        self._plan, qubits = plan_for(structure, numbers, native.lane_bits, native.complex.itemsize)
        self._size, self._padded_size = 1 << structure.qubits, 1 << qubits
        self.outputs = [((self._size,), native.complex)]

    def run(self, depth: int, numbers: Array, *start: Array) -> list[Array]:
        inputs = [self._plan, numbers, *(padded_to(x, self._padded_size) for x in start)]
        (state,) = self._native.call("evolve", inputs, [(self._padded_size, self._native.complex)])
        return [state[..., : self._size]]

    def in_jax(self, numbers: Array, *start: Array) -> list[Array]:
        layout, dtype = self._numbers, self._native.complex
        values = jax.lax.complex(*numbers.reshape(2, -1)) if layout.has_imaginary else numbers
        entries = values[layout.angles :] if layout.entries else np.zeros(1, dtype)
        evolution = Evolution(self._structure, values[: layout.angles], entries, start[0] if start else None)
        return [xla.final_state(evolution, Passes(memory=False), with_jax=True)]

    def residuals(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[Array]:
        """A unitary circuit is undone from its end, so the gradient keeps one state whatever the depth."""
        return [inputs[0], *outputs] if self._structure.unitary else list(inputs)

    def inputs_from(self, numbers: Array, *state: Array) -> list[Array]:
        if not self._has_start:
            return [numbers]
        if not self._structure.unitary:
            return [numbers, *state]
        _, transposed = jax.vjp(lambda start: self.in_jax(numbers, start)[0], state[0])
        return [numbers, transposed(state[0].conj())[0].conj()]

    def run_adjoint(self, residuals: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
        native, size = self._native, self._padded_size
        state = padded_to(residuals[1], size) if residuals[1:] else np.zeros(0, native.complex)
        inputs = [self._plan, residuals[0], state, padded_to(cotangents[0], size)]
        outputs = [(self._numbers.size, native.real), (size if self._has_start else 0, native.complex)]
        of_numbers, of_start = native.call("evolve_adjoint", inputs, outputs)
        return [of_numbers, of_start[..., : self._size]] if self._has_start else [of_numbers]

    def run_tangent(self, residuals: Sequence[Array], tangents: dict[int, Array]) -> list[Array]:
        native, (numbers, *states) = self._native, residuals
        start = states[0] if self._has_start else None
        if self._has_start and self._structure.unitary:  # the final state was kept, and the adjoint undoes the circuit
            start = self.run_adjoint(residuals, [states[0].conj()])[1].conj()
        padded = (
            np.zeros(0, native.complex) if x is None else padded_to(x, self._padded_size)
            for x in (start, tangents.get(1))
        )
        inputs = [self._plan, numbers, next(padded), tangents.get(0, np.zeros(0, native.real)), next(padded)]
        (change,) = native.call("evolve_tangent", inputs, [(self._padded_size, native.complex)])
        return [change[..., : self._size]]


evolve_for = functools.lru_cache(maxsize=256)(Evolve)


def numbers_of(evolution: Evolution) -> tuple[Numbers, Any]:
    """Return the angles and the matrix entries as one real array, and its layout."""
    angles, entries = evolution.angles, evolution.entries
    if entries.size == 1 and angles.dtype.kind != "c":  # the first entry is a placeholder
        return Numbers(angles.size, 0, False), angles
    xp = library(angles if library(angles) is not np else entries)
    return Numbers(angles.size, entries.size, True), xp.concatenate(
        [angles.real, entries.real, angles.imag, entries.imag]
    )
