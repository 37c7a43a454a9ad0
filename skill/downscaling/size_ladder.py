"""Smaller sizes of a script, and the way from a version at one size to the same version at another."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...probes.project.candidate import Candidate
from ...rewriters.source_text import Edit, Source
from .size_parameters import Dimension

# Enough for a bulk between the edges, and for a layer between the first and the last.
FEWEST_QUBITS = 8
LEAST_COUNT = 3
SIZES = 12


@dataclass(frozen=True)
class Size:
    values: tuple[tuple[Dimension, int], ...]

    def __str__(self) -> str:
        return ", ".join(f"{dimension.name} = {value}" for dimension, value in self._own)

    @property
    def _own(self) -> list[tuple[Dimension, int]]:
        return [(dimension, value) for dimension, value in self.values if not dimension.leader]

    @property
    def work(self) -> float:
        """The logarithm of its work. Qubits count as for a full state, which is the most that they can cost."""
        return sum(value * math.log(2) if x.is_qubits else math.log(value) for x, value in self._own)

    @property
    def real(self) -> "Size":
        return Size(tuple((dimension, dimension.value) for dimension, _ in self.values))

    def arguments(self, args: Sequence[str]) -> list[str]:
        changed = list(args)
        for dimension, value in self.values:
            if isinstance(at := dimension.place, int):
                changed[at] = "".join([*args[at].rpartition("=")[:2], str(value)])
        return changed

    def script(self, original: Candidate) -> Candidate:
        literals = [(x.place, self._mark(at)) for at, (x, _) in enumerate(self.values) if isinstance(x.place, Edit)]
        edits = [dataclasses.replace(place, text=mark) for place, mark in literals]
        return dataclasses.replace(original, source=Source(original.source).edited(edits))

    def _mark(self, at: int) -> str:
        """Spell a number so that it can be found again wherever a rule has moved or copied it."""
        return f"0x_0_{'0' * at}0_{self.values[at][1]:08x}"

    def moved(self, version: Candidate, other: "Size") -> Candidate:
        """Take a version of the script from this size to the other."""
        source = Source(version.source)
        text = source.text
        for at, (_, value) in enumerate(other.values):
            text = text.replace(self._mark(at), str(value))
        return dataclasses.replace(version, source=text.encode(source.encoding))


def _lowered(dimension: Dimension, level: float) -> int:
    """Interpolate from the least value at level 0 to the real one at 1. A qubit count keeps its parity."""
    real = dimension.value
    if leader := dimension.leader:
        return real + _lowered(leader, level) - leader.value
    if dimension.is_qubits:
        return real - 2 * math.floor((real - FEWEST_QUBITS) * (1 - level) / 2)
    return round(LEAST_COUNT * math.pow(real / LEAST_COUNT, level))


def ladders(dimensions: Sequence[Dimension], dependents: Sequence[Dimension] = ()) -> list[list[Size]]:
    """Return lists of rising sizes. The first lowers every dimension; the others differ, in case that breaks it."""
    lowerable = [x for x in dimensions if x.value > (FEWEST_QUBITS + 1 if x.is_qubits else LEAST_COUNT)]
    with_dependents = [*lowerable, *(x for x in dependents if x.leader in lowerable)]
    choices = [lowerable, with_dependents, [x for x in lowerable if not x.is_qubits], *([x] for x in lowerable)]
    found = []
    for chosen in filter(None, dict.fromkeys(map(tuple, choices))):
        sizes = (Size(tuple((x, _lowered(x, run / SIZES)) for x in chosen)) for run in range(SIZES))
        found.append([size for size in dict.fromkeys(sizes) if size != size.real])
    return [ladder for ladder in found if len(ladder) > 1]
