"""What a tree costs, counted here for every finder, since each library has units of its own."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from .network import Network, Tree

# Writing an element, with the transposition before its next use, takes about as long as this many multiply-adds.
WRITE_WEIGHT = 16
# Multiply-adds of complex numbers in a second, on one CPU core. It only sizes budgets; finalists are measured.
FLOPS_PER_SECOND = 4e9
# The backward pass makes two contractions for each step.
GRADIENT_PASSES = 3


@dataclass(frozen=True)
class Cost:
    flops: int  # multiply-adds, over all slices
    largest: int  # elements of the largest intermediate tensor of a slice
    write: int  # elements of all intermediate tensors, over all slices
    slices: int

    @property
    def work(self) -> int:
        return self.flops + WRITE_WEIGHT * self.write

    @property
    def seconds(self) -> float:
        """A rough prediction for one call, without a gradient."""
        return min(self.work, 10**200) / FLOPS_PER_SECOND

    def fits(self, max_elements: int | None, gradient: bool) -> bool:
        """Tell whether it fits. A gradient keeps all that a slice writes; a value needs only the largest tensor."""
        return max_elements is None or (self.write // self.slices if gradient else self.largest) <= max_elements


def elements(network: Network, indices: Iterable[int]) -> int:
    return math.prod(network.sizes[index] for index in indices)


def indices_of(network: Network, tree: Tree) -> list[frozenset[int]]:
    """Return the indices of each input and then of each step's result, within a slice."""
    tensors = [frozenset(term).difference(tree.sliced) for term in network.inputs]
    holders = Counter(index for tensor in [*tensors, set(network.output)] for index in tensor)
    for left, right in tree.steps:
        holders.subtract(tensors[left] & tensors[right])
        tensors.append(frozenset(x for x in tensors[left] | tensors[right] if holders[x] > 1))
    return tensors


def cost_of(network: Network, tree: Tree) -> Cost:
    tensors, slices = indices_of(network, tree), elements(network, tree.sliced)
    flops = sum(elements(network, tensors[left] | tensors[right]) for left, right in tree.steps)
    written = [elements(network, tensor) for tensor in tensors[len(network.inputs) :]]
    return Cost(flops * slices, max(written, default=1), sum(written) * slices, slices)
