"""A compiled circuit of any width that measures each observable on the qubits of its light cone alone."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
import tensorcircuit as tc

from ...arrays import Array, take
from .. import gather_pass
from ..observables import String, string_of
from ..options import Passes
from ..pure_state import MOST_QUBITS, MPS_ADVANTAGE, CompiledCircuit
from ..recorder import as_tensor
from ..subtape import Excerpt, circuit_of, excerpt_of
from ..tape import WIDEST, Op, Structure
from .light_cone_gates import AXIS, axes_of, cone_of

# Up to so many amplitudes, equal cones run side by side; beyond, one after another.
MOST_BATCHED = 1 << 20

Factors = tuple[tuple[int, int], ...]  # qubits and their axes
_LETTERS = {axis: letter for letter, axis in AXIS.items()}


class _Cones:
    """Finds the light cones of one list of operations, whatever its angles."""

    def __init__(self, ops: tuple[Op, ...], exponents: tuple[Any, ...]) -> None:
        self.ops, self.exponents = ops, exponents
        self.axes = [axes_of(op, exponents) for op in ops]
        self.of = functools.lru_cache(maxsize=4096)(self._of)

    def _of(self, factors: Factors) -> tuple[Excerpt, list[int]]:
        kept, qubits = cone_of(self.axes, factors)
        idle = list(range(len(qubits) - WIDEST, 0))  # so that the widest matrix fits
        return excerpt_of((self.ops[at] for at in kept), self.exponents, qubits + idle, True), qubits + idle

    def width(self, factors: Factors) -> int:
        return len(self.of(factors)[1])

    def groups(self, strings: Iterable[Factors]) -> list[list[Factors]]:
        """Group neighbouring strings into one cone, as long as that is no wider than the widest of their own."""
        ordered = sorted(set(strings))
        widest, groups = max(map(self.width, ordered)), [ordered[:1]]
        for string in ordered[1:]:
            if self.width(sum(groups[-1], string)) > widest:
                groups.append([])
            groups[-1].append(string)
        return groups


_cones_of = functools.lru_cache(maxsize=16)(_Cones)


def _batch(shape: Structure, strings: Sequence[String], passes: Passes, *numbers: Array) -> Array:
    """Return the expectations by cone and string. Each cone has one row of the angles and one of the entries."""

    def one(row: Sequence[Array]) -> Array:
        return circuit_of(shape, row[0], row[1], passes)._expectations(strings)

    if len(numbers[0]) == 1:
        return one([rows[0] for rows in numbers])
    return jax.vmap(one)(numbers) if len(numbers[0]) << shape.qubits <= MOST_BATCHED else jax.lax.map(one, numbers)


def _expectations(cones: _Cones, entries: Array, passes: Passes, angles: Array, strings: Sequence[Factors]) -> Array:
    """Cones that differ only in their place and their numbers are compiled once."""
    alike = defaultdict(list)
    for group in cones.groups(strings):
        excerpt, qubits = cones.of(sum(group, ()))
        letters = [{qubits.index(qubit): _LETTERS[axis] for qubit, axis in string} for string in group]
        alike[excerpt.shape, tuple(string_of(x, len(qubits)) for x in letters)].append((excerpt, group))
    values, places = [], dict[Factors, int]()
    for (shape, local), members in alike.items():
        of_angles = take(angles, np.array([excerpt.angles for excerpt, _ in members]))
        of_entries = entries[np.array([excerpt.entries for excerpt, _ in members])]
        values.append(_batch(shape, local, passes, of_angles, of_entries).ravel())
        measured = (string for _, group in members for string in group)
        places |= {string: at for at, string in enumerate(measured, start=len(places))}
    joined = jax.numpy.concatenate(values) if values[1:] else values[0]
    return take(joined, np.array([places[string] for string in strings]))


class ConeCircuit(CompiledCircuit):
    """Uses all its qubits if it has `inputs`, if a gate may not be unitary, or if a cone is wide."""

    def _cones(self) -> _Cones:
        return self._remembered("cones", lambda: _cones_of(tuple(self._tape.ops), tuple(self._tape.exponents)))

    def _numbers(self) -> tuple[Array, Array]:
        return self._remembered("numbers", super()._numbers)

    def _takes_cone(self, factors: Factors, options: dict[str, Any]) -> bool:
        """Cones are used until those of this state have cost as much as the state itself would."""
        is_plain = self.inputs is None and self._tape.unitary and self._tape.has_only_gates
        if not is_plain or options.get("noise_conf") is not None:
            return False
        if "state" in self._cached or (width := self._cones().width(factors)) > MOST_QUBITS:
            return False
        if (sites := self._sites()) and sites.bond**3 * MPS_ADVANTAGE <= 1 << width:
            return False
        spent = self._remembered("spent", lambda: [0])
        spent[0] += 1 << width
        return bool(self._tape.qubits > MOST_QUBITS or spent[0] < 1 << self._tape.qubits)

    def _of_letters(self, letters: dict[int, str], options: dict[str, Any]) -> Array | None:
        string = tuple(sorted((qubit, AXIS[letter]) for qubit, letter in letters.items()))
        if not self._takes_cone(string, options):
            return super()._of_letters(letters, options)
        angles, entries = self._numbers()
        bound = (self._cones(), entries, self._passes)
        together = self._remembered("together", lambda: functools.partial(_expectations, *bound))
        return as_tensor(gather_pass.measure(together, angles, string, tc.dtypestr))

    def _of_operators(self, ops: Sequence[tuple[Any, tuple[int, ...]]], options: dict[str, Any]) -> Array | None:
        factors = tuple((qubit, 0) for _, qubits in ops for qubit in qubits)
        if not self._takes_cone(factors, options):
            return super()._of_operators(ops, options)
        (excerpt, kept), (angles, entries) = self._cones().of(factors), self._numbers()
        small = circuit_of(excerpt.shape, take(angles, excerpt.angles), entries[excerpt.entries], self._passes)
        return small._of_operators([(operator, tuple(map(kept.index, qubits))) for operator, qubits in ops], {})
