"""Contracts tensors in a given order, slice by slice, on NumPy or on JAX."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..library_versions import namespace_of

# Results of up to this many elements are computed once for all slices, and by NumPy while JAX traces.
HELD_ELEMENTS = 2**14
# From this many products of matrices with at most this many multiplications each, a loop beats the BLAS.
TINY_PRODUCTS = 64

Values = dict[int, Any]  # by the tensor's number


class _View(NamedTuple):
    """A transposition. Axes that stay neighbours are merged, since high ranks are slow in NumPy and in XLA."""

    before: tuple[int, ...]
    axes: tuple[int, ...]
    after: tuple[int, ...]

    @classmethod
    def of(cls, term: Sequence[int], groups: Sequence[Sequence[int]], sizes: Sequence[int]) -> "_View":
        runs: list[list[int]] = []
        for axis in (term.index(index) for group in groups for index in group):
            if runs and runs[-1][-1] + 1 == axis:
                runs[-1].append(axis)
            else:
                runs.append([axis])
        stored = sorted(runs)
        before = tuple(math.prod(sizes[term[axis]] for axis in run) for run in stored)
        return cls(before, tuple(map(stored.index, runs)), tuple(math.prod(sizes[x] for x in g) for g in groups))

    def __call__(self, tensor: Any) -> Any:
        if len(self.axes) > 1:
            tensor = tensor.reshape(self.before).transpose(self.axes)
        return tensor.reshape(self.after)


class _PairProduct(NamedTuple):
    result: int
    small: int
    large: int
    small_view: _View
    large_view: _View
    elementwise: bool

    def run(self, values: Values) -> None:
        small, large = self.small_view(values.pop(self.small)), self.large_view(values.pop(self.large))
        if not self.elementwise:
            values[self.result] = small @ large
        elif len(small) == 1:
            values[self.result] = small * large
        elif isinstance(small, np.ndarray) and isinstance(large, np.ndarray):
            values[self.result] = np.einsum("k...,k...->...", small, large)
        else:
            values[self.result] = (small * large).sum(0)


def is_traced(tensor: Any) -> bool:
    return not isinstance(tensor, np.ndarray) and any(kind.__name__ == "Tracer" for kind in type(tensor).__mro__)


def einsum(tensor: Any, term: Sequence[int], wanted: Sequence[int]) -> Any:
    """Takes diagonals, and sums over the indices that are not wanted."""
    if tuple(term) == tuple(wanted):
        return tensor
    return namespace_of(tensor).einsum(tensor, [*map(term.index, term)], [*map(term.index, wanted)])


class Contraction:
    """A planned contraction. `varying` numbers the inputs that may be replaced between `hold` and `finish`."""

    def __init__(
        self,
        inputs: Sequence[Sequence[int]],
        output: Sequence[int],
        sizes: Sequence[int],
        steps: Sequence[Sequence[int]],
        sliced: Sequence[int] = (),
        varying: Collection[int] = (),
    ) -> None:
        self.inputs, self.sizes, self.sliced = inputs, sizes, sliced
        self.slices = self._elements(sliced)
        holders = Counter(index for term in [*inputs, output, sliced] for index in set(term))
        self.kept = [[x for x in dict.fromkeys(term) if holders[x] > 1] for term in inputs]
        self.cut = {at: term for at, term in enumerate(self.kept) if not set(term).isdisjoint(sliced)}
        terms = [[x for x in term if x not in sliced] for term in self.kept]
        planned = [self._planned(terms, pair, holders) for pair in steps]
        elements = [self._elements(term) for term in terms]
        self.largest, self.root = max(elements), len(terms) - 1
        self.last_view = _View.of(terms[-1], [[index] for index in output], sizes)
        late = {*varying, *self.cut}
        for step in planned:
            if step.small in late or step.large in late or elements[step.result] > HELD_ELEMENTS:
                late.add(step.result)
        self.early = [step for step in planned if step.result not in late]
        self.late = _frugal_order([step for step in planned if step.result in late], elements)

    def _elements(self, indices: Iterable[int]) -> int:
        return math.prod(self.sizes[index] for index in indices)

    def _planned(self, terms: list[list[int]], pair: Sequence[int], holders: Counter[int]) -> _PairProduct:
        """Plan one product. The large operand keeps its order of indices, so it is copied in long runs."""
        small, large = sorted(pair, key=lambda number: self._elements(terms[number]))
        shared = [x for x in terms[large] if x in terms[small]]
        holders.subtract(shared)
        batch, summed = [x for x in shared if holders[x] > 1], [x for x in shared if holders[x] == 1]
        rows, columns = ([x for x in terms[number] if x not in shared] for number in (small, large))
        is_tiny = self._elements(rows + summed + columns) <= TINY_PRODUCTS <= self._elements(batch)
        if is_tiny:
            groups = [summed, rows, [], batch], [summed, [], columns, batch]
        elif not summed:
            groups = [[], batch, rows, []], [[], batch, [], columns]
        else:
            groups = ([batch] if batch else []) + [rows, summed], ([batch] if batch else []) + [summed, columns]
        views = _View.of(terms[small], groups[0], self.sizes), _View.of(terms[large], groups[1], self.sizes)
        terms.append(rows + columns + batch if is_tiny else batch + rows + columns)
        return _PairProduct(len(terms) - 1, small, large, *views, is_tiny or not summed)

    def hold(self, tensors: Sequence[Any]) -> Values:
        """Does the small steps that no slice and no varying input changes."""
        values = {
            number: einsum(tensor if is_traced(tensor) else np.asarray(tensor), term, kept)
            for number, (tensor, term, kept) in enumerate(zip(tensors, self.inputs, self.kept, strict=True))
        }
        for step in self.early:
            step.run(values)
        return values

    def _slice(self, held: Values, number: Any) -> Any:
        values, digits = dict(held), {}
        for index in self.sliced:
            number, digits[index] = divmod(number, self.sizes[index])
        for at, term in self.cut.items():
            values[at] = values[at][tuple(digits.get(index, slice(None)) for index in term)]
        for step in self.late:
            step.run(values)
        return self.last_view(values[self.root])

    def finish(self, held: Values) -> Any:
        """Do the remaining steps for all slices, on NumPy."""
        return np.asarray(functools.reduce(np.add, map(self._slice, itertools.repeat(held), range(self.slices))))

    def on_numpy(self, tensors: Sequence[Any]) -> Any:
        return self.finish(self.hold(tensors))

    def on_jax(self, tensors: Sequence[Any]) -> Any:
        return self.compiled(self.hold(tensors))

    @functools.cached_property
    def compiled(self) -> Any:
        """The compiled function that does what `finish` does, on JAX."""
        import jax

        return jax.jit(self._over_devices if self.sliced else functools.partial(self._slice, number=0))

    def _over_devices(self, held: Values) -> Any:
        import jax

        # Under pmap or shard_map, the script has already shared the devices out.
        devices = jax.local_devices()[: self.slices if jax.sharding.get_abstract_mesh().empty else 1]
        each = -(-self.slices // len(devices))
        if len(devices) == 1:
            return self._summed(held, 0, each)

        def share(held: Values) -> Any:
            return self._summed(held, jax.lax.axis_index("slices") * each, each)[None]

        mesh = jax.sharding.Mesh(np.array(devices), ("slices",))
        whole, by_slice = jax.sharding.PartitionSpec(), jax.sharding.PartitionSpec("slices")
        return jax.shard_map(share, mesh=mesh, in_specs=whole, out_specs=by_slice, check_vma=False)(held).sum(0)

    def _summed(self, held: Values, first: Any, count: int) -> Any:
        """Sum some slices. The gradient computes each again, and so holds the tensors of one at a time."""
        import jax

        def add(total: Any, number: Any) -> tuple[Any, None]:
            part = jax.checkpoint(self._slice, prevent_cse=False)(held, number)
            return total + jax.numpy.where(number < self.slices, part, 0), None

        zero = jax.numpy.zeros(self.last_view.after, jax.numpy.result_type(*held.values()))
        return jax.lax.scan(add, zero, first + jax.numpy.arange(count))[0]


def _frugal_order(steps: list[_PairProduct], elements: list[int]) -> list[_PairProduct]:
    """Order the steps depth first, with the branch that needs more memory first, so that few large tensors wait."""
    peak, by_result = list(elements), {step.result: step for step in steps}
    for step in steps:
        peak[step.result] = max(peak[step.result], peak[step.small], peak[step.large])
    backwards, waiting = [], steps[-1:]
    while waiting:
        backwards.append(step := waiting.pop())
        operands = sorted((step.small, step.large), key=lambda number: elements[number] - peak[number])
        waiting += [by_result[number] for number in operands if number in by_result]
    return backwards[::-1]
