"""The shape of a tensor network, and an order in which to contract it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Network:
    """Indices are numbered from zero. One that more than two tensors share is a hyperedge."""

    inputs: tuple[tuple[int, ...], ...]
    output: tuple[int, ...]
    sizes: tuple[int, ...]  # by index


@dataclass(frozen=True)
class Tree:
    """The inputs are numbered from zero, and each step's result gets the next number."""

    steps: tuple[tuple[int, int], ...]
    sliced: tuple[int, ...] = ()  # indices that are summed over outside the contraction
