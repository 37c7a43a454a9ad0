"""Trees and slices from cotengra."""

import sys
import time
from typing import Any

from ..network import Network, Tree

_SCORE = "combo-{:g}"
# Subtrees, the costliest first.
_RECONFIGURED = 128
_RECONFIGURED_AFTER_A_SLICE = 32


def _described(network: Network) -> tuple[list[tuple[str, ...]], tuple[str, ...], dict[str, int]]:
    import cotengra

    # cotengra recurses over trees, which may be as deep as they have tensors.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 4 * len(network.inputs)))
    name = cotengra.get_symbol
    inputs = [tuple(map(name, dict.fromkeys(term))) for term in network.inputs]
    sizes = {name(index): network.sizes[index] for term in network.inputs for index in term}
    return inputs, tuple(map(name, network.output)), sizes


def _theirs(network: Network, tree: Tree) -> Any:
    import cotengra

    theirs = cotengra.ContractionTree.from_path(*_described(network), ssa_path=tree.steps)
    for index in tree.sliced:
        theirs.remove_ind_(cotengra.get_symbol(index))
    return theirs


def _ours(network: Network, theirs: Any) -> Tree:
    import cotengra

    sliced = (index for index in range(len(network.sizes)) if cotengra.get_symbol(index) in theirs.sliced_inds)
    return Tree(theirs.get_ssa_path(), tuple(sliced))


def tuned(network: Network, method: str, seconds: float, write_weight: float) -> Tree:
    """Let cotengra tune a method's parameters, and return the best tree that it finds on the way."""
    import cotengra

    optimizer = cotengra.HyperOptimizer(
        methods=[method],
        minimize=_SCORE.format(write_weight),
        max_time=seconds,
        max_repeats=sys.maxsize,
        parallel=False,
        optlib="sbplx",  # built in; cmaes takes a second to import
        reconf_opts=None,  # only the winner is worth that time
        on_trial_error="ignore",
    )
    return _ours(network, optimizer.search(*_described(network)))


def reconfigured(network: Network, tree: Tree, write_weight: float) -> Tree:
    score = _SCORE.format(write_weight)
    return _ours(network, _theirs(network, tree).subtree_reconfigure_(minimize=score, maxiter=_RECONFIGURED))


def sliced(network: Network, tree: Tree, max_elements: int, write_weight: float, deadline: float) -> Tree:
    """Slice a tree, and reconfigure it after each slice until `deadline`. `max_elements` must hold the output."""
    theirs, score = _theirs(network, tree), _SCORE.format(write_weight)
    while (largest := theirs.max_size()) > max_elements:
        has_time = time.perf_counter() < deadline
        # Slices are only ever added: `reslice` can explode their number.
        target = max(max_elements, largest // 2) if has_time else max_elements
        theirs.slice_(target_size=target, minimize=score, allow_outer=False, max_repeats=1)
        if has_time:
            theirs.subtree_reconfigure_(minimize=score, maxiter=_RECONFIGURED_AFTER_A_SLICE)
    return _ours(network, theirs)
