"""Adds slices to a tree and leaves its steps alone. It is quick enough for a tree of any width."""

import math
from collections import defaultdict

from .costs import WRITE_WEIGHT, elements, indices_of
from .network import Network, Tree


def sliced(network: Network, tree: Tree, max_elements: int) -> Tree:
    """Slice those indices of the largest tensor that most of the work, and most of the excess width, depend on."""
    tensors, cut = indices_of(network, tree), list(tree.sliced)
    results = tensors[len(network.inputs) :]
    written = [elements(network, result) for result in results]
    flops = [elements(network, tensors[left] | tensors[right]) for left, right in tree.steps]
    steps_with: dict[int, list[int]] = defaultdict(list)
    for at, (left, right) in enumerate(tree.steps):
        for index in tensors[left] | tensors[right]:
            steps_with[index].append(at)
    while (largest := max(written, default=0)) > max_elements:
        work = [a + WRITE_WEIGHT * b for a, b in zip(flops, written, strict=True)]
        excess = [math.log2(size) - math.log2(max_elements) if size > max_elements else 0.0 for size in written]
        all_work, all_excess = sum(work), sum(excess) or 1.0
        merits = {
            index: sum(work[at] for at in steps_with[index]) / all_work
            + sum(excess[at] for at in steps_with[index] if index in results[at]) / all_excess
            for index in results[written.index(largest)].difference(network.output, cut)
            if network.sizes[index] > 1
        }
        if not merits:
            break
        cut.append(index := max(merits, key=merits.__getitem__))
        for at in steps_with[index]:
            flops[at] //= network.sizes[index]
            written[at] //= network.sizes[index] if index in results[at] else 1
    return Tree(tree.steps, tuple(sorted(cut)))
