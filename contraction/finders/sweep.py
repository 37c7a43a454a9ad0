"""A tree that passes through the network from one end to the other, as suits a long chain of qubits."""

import itertools
import random
from collections import Counter
from collections.abc import Iterator

from ..costs import elements
from ..network import Network, Tree

_MODES = 2


def _positions(network: Network) -> Iterator[list[float]]:
    """Yield positions of the tensors, each time along another mix of the graph's slowest modes."""
    import numpy as np
    from scipy import sparse
    from scipy.sparse import csgraph, linalg

    pairs = np.array([(n, index) for n, term in enumerate(network.inputs) for index in term], int).reshape(-1, 2)
    holds = sparse.csr_array((np.ones(len(pairs)), pairs.T), (len(network.inputs), len(network.sizes)))
    links = holds @ sparse.diags_array(np.log2(network.sizes) / np.maximum(holds.sum(axis=0) - 1, 1)) @ holds.T
    parts = csgraph.connected_components(links)[1]
    (main,) = np.nonzero(parts == np.bincount(parts).argmax())
    positions = parts - float(len(parts))  # the other parts come first, one by one
    while len(main) <= _MODES + 1:
        yield list(positions)
    rates, modes = linalg.eigsh(csgraph.laplacian(links[main][:, main]).tocsc(), k=_MODES + 1, sigma=-1e-6)
    while True:
        mix = np.array([random.gauss(0, 1) for _ in range(_MODES)]) / np.maximum(rates[1:], 1e-12) ** 2
        positions[main] = modes[:, 1:] @ mix / np.abs(mix).sum()
        yield list(positions)


def sweeps(network: Network) -> Iterator[Tree]:
    """Yield ever more trees, each of which passes through the network in another direction."""
    return (_swept(network, positions) for positions in _positions(network))


def _swept(network: Network, positions: list[float]) -> Tree:
    """Let one tensor absorb the others in the order of their positions, and at once any that does not enlarge it."""
    terms = [set(term) for term in network.inputs]
    order = sorted(range(len(terms)), key=positions.__getitem__)
    holders: dict[int, list[int]] = {}
    for number in reversed(order):
        for index in terms[number]:
            holders.setdefault(index, []).append(number)
    waiting = Counter(index for term in [*terms, network.output] for index in term)
    front, taken = set[int](), dict[int, None]()
    for first in order:
        near = [first]
        while near:
            if (number := near.pop()) in taken:
                continue
            closed = {index for index in terms[number] if waiting[index] == 1}
            if number == first or elements(network, terms[number] - front - closed) <= elements(
                network, closed & front
            ):
                taken[number] = None
                waiting.subtract(terms[number])
                front = (front | terms[number]) - closed
                near += [other for index in terms[number] for other in holders[index]]
    first, *others = taken
    return Tree(tuple(zip(itertools.chain([first], itertools.count(len(terms))), others, strict=False)))
