"""Simplifies a network by the forms of its gates alone, so that other angles and bitstrings give the same one."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .execute import Contraction, einsum, is_traced
from .file_format import Order, Shape


class Form(NamedTuple):
    """What all gates of one kind have in common. It holds for their complex conjugates too."""

    shape: tuple[int, ...]
    ties: tuple[int, ...]  # by axis, the first axis that it must equal for an entry not to be zero
    split: tuple[int, ...] = ()  # the axes, beginning with the two that the basis spans
    basis: tuple[tuple[float, ...], ...] = ()  # orthonormal rows


class _Parts:
    """The tensors once diagonal gates are hyperedges and gates of low rank are split."""

    def __init__(self, raw: Shape, forms: Sequence[Form | None]) -> None:
        self.sizes = list(raw.sizes)
        name = merged(len(raw.sizes), _ties(raw, forms))
        self.terms = [[name[index] for index in term] for term in raw.inputs]
        self.splits = {at: form for at, form in enumerate(forms) if form and form.split}
        self.constants: list[Any] = []
        self.places = list(range(len(self.terms)))  # of each tensor, in the circuit
        for at, form in self.splits.items():
            term, bond = [self.terms[at][axis] for axis in form.split], self._index(len(form.basis))
            self.terms[at] = [bond, *term[2:]]
            self._add(np.array(form.basis), [bond, *term[:2]], at)
        held = {index for term in self.terms for index in term}
        for index in sorted(set(name) - held):
            self._add(np.ones(self.sizes[index]), [index], len(forms))
        self.output: list[int] = []
        for index in (name[index] for index in raw.output):
            if index in self.output:
                self._add(np.eye(self.sizes[index]), [index, index := self._index(self.sizes[index])], len(forms))
            self.output.append(index)

    def _index(self, size: int) -> int:
        self.sizes.append(size)
        return len(self.sizes) - 1

    def _add(self, constant: Any, term: list[int], place: int) -> None:
        self.constants.append(constant.reshape([self.sizes[index] for index in term]))
        self.terms.append(term)
        self.places.append(place)


def _ties(raw: Shape, forms: Sequence[Form | None]) -> Iterable[tuple[int, int]]:
    for term, form in zip(raw.inputs, forms, strict=True):
        yield from ((term[axis], term[first]) for axis, first in enumerate(form.ties if form else ()))


def merged(count: int, pairs: Iterable[tuple[int, int]]) -> list[int]:
    """Return for each number the least one that the pairs connect it with."""
    parent = list(range(count))

    def root(number: int) -> int:
        while parent[number] != number:
            parent[number] = parent[parent[number]]
            number = parent[number]
        return number

    for pair in pairs:
        low, high = sorted(map(root, pair))
        parent[high] = low
    return list(map(root, range(count)))


class _Absorption:
    """Contracts neighbours for as long as that makes no tensor larger, which leaves the search little to lose."""

    def __init__(self, parts: _Parts) -> None:
        self.sizes, self.output = parts.sizes, set(parts.output)
        self.holders: dict[int, set[int]] = defaultdict(set)
        for number, term in enumerate(parts.terms):
            for index in term:
                self.holders[index].add(number)
        self.terms = {number: self._left_by({number}, term) for number, term in enumerate(parts.terms)}
        self.places = [(place, number) for number, place in enumerate(parts.places)]
        self.steps: list[tuple[int, int]] = []
        waiting = list(self.terms)
        for number in waiting:
            if number in self.terms and (partner := self._partner(number)) is not None:
                result = self._contract(number, partner)
                waiting.append(result)

    def _left_by(self, numbers: set[int], indices: Iterable[int]) -> set[int]:
        return {x for x in indices if x in self.output or not self.holders[x] <= numbers}

    def _elements(self, indices: Iterable[int]) -> int:
        return math.prod(self.sizes[index] for index in indices)

    def _partner(self, number: int) -> int | None:
        term = self.terms[number]
        neighbours = {other for index in term for other in self.holders[index]} if term else set(self.terms)
        for other in sorted(neighbours - {number}, key=self.places.__getitem__):
            result = self._left_by({number, other}, term | self.terms[other])
            if self._elements(result) <= max(self._elements(term), self._elements(self.terms[other])):
                return other
        return None

    def _contract(self, *pair: int) -> int:
        result, indices = len(self.places), self.terms[pair[0]] | self.terms[pair[1]]
        self.places.append(min((-self._elements(self.terms.pop(x)), self.places[x]) for x in pair)[1])
        self.terms[result] = self._left_by(set(pair), indices)
        for index in indices:
            self.holders[index] = self.holders[index].difference(pair) | {result}
        self.steps.append((pair[0], pair[1]))
        return result


class Simplified:
    """A simplified network. Its `shape` is what is searched and saved."""

    def __init__(self, raw: Shape, forms: Sequence[Form | None]) -> None:
        self.parts = parts = _Parts(raw, forms)
        absorbed = _Absorption(parts)
        self.steps = absorbed.steps
        self.numbers = sorted(absorbed.terms, key=absorbed.places.__getitem__)
        terms = [absorbed.terms[number] for number in self.numbers]
        # Numbered by where they occur, so that it does not matter which of two merged indices gave its name.
        places: dict[int, list[int]] = defaultdict(list)
        for at, term in enumerate([*terms, *({index} for index in parts.output)]):
            for index in term:
                places[index].append(at)
        self.indices = sorted(places, key=lambda index: (places[index], parts.sizes[index], index))
        rename = {index: at for at, index in enumerate(self.indices)}.__getitem__
        self.shape = Shape(
            tuple(tuple(sorted(map(rename, term))) for term in terms),
            tuple(map(rename, parts.output)),
            tuple(parts.sizes[index] for index in self.indices),
        )
        self.contraction = functools.lru_cache(8)(self._contraction)

    def _contraction(self, order: Order, varying: range = range(0), batch: int = 0) -> Contraction:
        """Plan the contraction of `tensors`. With `batch`, the varying ones and the result get a first axis."""
        parts, first = self.parts, len(self.parts.terms) + len(self.steps)
        numbers = [*self.numbers, *range(first, first + len(order.steps))]
        steps = [*self.steps, *([numbers[x] for x in pair] for pair in order.steps)]
        extra = [len(parts.sizes)] if batch else []
        terms = [extra + term if at in varying else term for at, term in enumerate(parts.terms)]
        sliced = [self.indices[index] for index in order.sliced]
        return Contraction(terms, extra + parts.output, [*parts.sizes, batch], steps, sliced, varying)

    def tensors(self, raw: Sequence[Any]) -> list[Any]:
        tensors = [tensor if is_traced(tensor) else np.asarray(tensor) for tensor in raw]
        dtype = np.result_type(*{tensor.dtype for tensor in tensors})
        for at, form in self.parts.splits.items():
            basis, gate = np.array(form.basis, dtype), einsum(tensors[at], range(4), form.split)
            tensors[at] = (basis @ gate.reshape(basis.shape[1], -1)).reshape(-1, *gate.shape[2:])
        return tensors + [constant.astype(dtype) for constant in self.parts.constants]


simplified = functools.lru_cache(256)(Simplified)
