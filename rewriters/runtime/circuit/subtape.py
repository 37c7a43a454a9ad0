"""Runs some of the operations of a tape as a circuit of their own."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from .options import Passes
from .pure_state import CompiledCircuit
from .tape import Op, Structure


class Excerpt(NamedTuple):
    shape: Structure
    angles: Array  # indices into those of the whole tape
    entries: Array


def excerpt_of(ops: Iterable[Op], exponents: Sequence[Any], qubits: Sequence[int], unitary: bool) -> Excerpt:
    """Number the qubits and the slots of these operations anew. Slot 0 stays the tape's own."""
    place = {qubit: at for at, qubit in enumerate(qubits)}
    angles: list[int] = []
    entries: list[int] = []
    renumbered, terms = [], list[Any]()
    for op in ops:
        if op.exponential:
            slot = len(terms)
            terms.append(tuple(enumerate((term[1] for term in exponents[op.slot]), start=len(angles) + 1)))
            angles += [term[0] for term in exponents[op.slot]]
        elif op.form is None:
            slot = len(entries) + 1
            entries += range(op.slot, op.slot + 4 ** len(op.qubits))
        elif slot := op.slot:
            angles.append(slot)
            slot = len(angles)
        controls = tuple((place[qubit], value) for qubit, value in op.controls)
        renumbered.append(op._replace(qubits=tuple(place[qubit] for qubit in op.qubits), slot=slot, controls=controls))
    shape = Structure(len(qubits), tuple(renumbered), tuple(terms), unitary)
    return Excerpt(shape, np.array(angles, "int32"), np.array(entries, "int32"))


def circuit_of(shape: Structure, angles: Array, entries: Array, passes: Passes, inputs: Array | None = None) -> Any:
    """Build a circuit of which only the final state can be read, since TensorCircuit could not replay it."""
    circuit = CompiledCircuit(shape.qubits, inputs)
    circuit._passes, tape = passes, circuit._tape
    tape.ops, tape.exponents, tape.unitary = list(shape.ops), list(shape.exponents), shape.unitary
    for pool, numbers in ((tape.angles, angles), (tape.entries, entries)):
        if numbers.size:
            pool.add(numbers)
    return circuit
