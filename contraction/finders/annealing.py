"""Simulated annealing that starts from a given tree, which OMECO's Python interface cannot do.

A few steps hold nearly all of a tree's cost, so it spends its moves on those.
"""

import math
import random
import time

from ..costs import indices_of
from ..network import Network, Tree

# Inverse temperatures. A run starts from one of the first: a hot start forgets more of its tree.
HOTTEST = (2.0, 3.0, 4.0, 6.0, 10.0)
COLDEST = 30.0
# A run leaves alone the steps below one of these fractions of the whole work, unless they feed a costlier one.
LEAST_FRACTIONS = (1e-4, 1e-7)
# Costs are floats here, and stop growing before they overflow.
_HIGHEST_LOG = 600.0


class _Rotations:
    """A tensor is a set of bits, and an index has as many as the logarithm of its size, rounded."""

    def __init__(self, network: Network, tree: Tree, write_weight: float, max_elements: int | None) -> None:
        base, bits, count = min((size for size in network.sizes if size > 1), default=2), [], 0
        for size in network.sizes:
            length = round(math.log(size, base))
            bits.append((2**length - 1) << count)
            count += length
        self.inputs, self.sliced = len(network.inputs), tree.sliced
        self.masks = [sum(bits[index] for index in tensor) for tensor in indices_of(network, tree)]
        self.children = [(-1, -1)] * self.inputs + list(tree.steps)
        self.flops = [math.exp(min(n * math.log(base), _HIGHEST_LOG)) for n in range(count + 1)]
        self.write = [write_weight * elements for elements in self.flops]
        self.works = self._works()
        if max_elements:
            # A tensor above the limit costs about what slicing it away would.
            whole = sum(self.works)
            widest = math.floor(math.log(max_elements, base) + 1e-9)
            for n in range(widest + 1, count + 1):
                self.write[n] += whole * min(n - widest, 64) ** 2 / 4
            self.works = self._works()

    def _works(self) -> list[float]:
        masks = self.masks
        return [
            self.flops[(masks[a] | masks[b]).bit_count()] + self.write[mask.bit_count()] if a >= 0 else 0.0
            for mask, (a, b) in zip(masks, self.children, strict=True)
        ]

    def expensive(self, least: float) -> list[int]:
        steps = {node for node, work in enumerate(self.works) if work > least}
        return list(steps | {child for node in steps for child in self.children[node] if child >= self.inputs})

    def sweep(self, nodes: list[int], coldness: float) -> None:
        """Try to turn ((a, b), c) into ((a, c), b) at each node."""
        masks, children, works, flops, write = self.masks, self.children, self.works, self.flops, self.write
        uniform, inputs, heat = random.random, self.inputs, 1 / coldness
        for node in nodes:
            inner, c = children[node]
            if inner < inputs or (c >= inputs and uniform() < 0.5):
                inner, c = c, inner
                if inner < inputs:
                    continue
            a, b = children[inner]
            if uniform() < 0.5:
                a, b = b, a
            involved = masks[a] | masks[c]
            result = involved & (masks[b] | masks[node])
            first = flops[involved.bit_count()] + write[result.bit_count()]
            second = flops[(result | masks[b]).bit_count()] + write[masks[node].bit_count()]
            if (first + second) * uniform() ** heat < works[inner] + works[node]:
                children[inner], masks[inner], works[inner] = (a, c), result, first
                children[node], works[node] = (inner, b), second

    def tree(self, children: list[tuple[int, int]]) -> Tree:
        nodes = [len(children) - 1]
        for node in nodes:
            nodes.extend(child for child in children[node] if child >= self.inputs)
        number = {node: place for place, node in enumerate(reversed(nodes), self.inputs)}
        steps = (children[node] for node in number)
        return Tree(tuple((number.get(a, a), number.get(b, b)) for a, b in steps), self.sliced)


def annealed(
    network: Network, tree: Tree, seconds: float, write_weight: float, max_elements: int | None, hottest: float
) -> Tree:
    """Return the best tree on the way from the inverse temperature `hottest` to cold. The slices stay."""
    started, state = time.perf_counter(), _Rotations(network, tree, write_weight, max_elements)
    least, best, fraction = sum(state.works), list(state.children), random.choice(LEAST_FRACTIONS)
    while (progress := (time.perf_counter() - started) / seconds) < 1:
        whole = sum(state.works)
        nodes = state.expensive(fraction * whole)
        for _ in range(10):
            state.sweep(nodes, hottest * (COLDEST / hottest) ** progress)
        if (whole := sum(state.works)) < least:
            least, best = whole, list(state.children)
    return state.tree(best)
