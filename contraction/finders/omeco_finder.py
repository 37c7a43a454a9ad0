"""Trees and slices from OMECO's simulated annealing."""

import math
import os
import random
from typing import Any

from ..network import Network, Tree

# OMECO's own range of inverse temperatures.
_COLDEST = 15.0
_TEMPERATURES = 100
# A penalty this high makes the slicer's annealing lower the width, and so saves slices.
_SLICER_WIDTH_WEIGHT = 64.0


class Annealed:
    """One run of `sweeps` passes over the tree. OMECO slices only trees that it has made in the same process."""

    def __init__(self, network: Network, sweeps: int, write_weight: float, max_elements: int | None = None) -> None:
        # The tasks are already spread over the cores, and deep trees overflow the default stack of Rust's threads.
        os.environ |= {"RAYON_NUM_THREADS": "1", "RUST_MIN_STACK": str(2**28)}
        import omeco

        self.network, self.write_weight = network, write_weight
        # OMECO takes no seed; another order of the tensors makes a repeat independent.
        self.order = random.sample(range(len(network.inputs)), len(network.inputs))
        self.inputs = [list(dict.fromkeys(network.inputs[number])) for number in self.order]
        self.sizes = {index: network.sizes[index] for term in self.inputs for index in term}
        width = math.log2(max_elements or 1)
        score = omeco.ScoreFunction(sc_weight=1.0 if max_elements else 0.0, rw_weight=write_weight, sc_target=width)
        levels = max(2, min(sweeps, _TEMPERATURES))
        betas = [_COLDEST * (level + 1) / levels for level in range(levels)]
        annealer = omeco.TreeSA(ntrials=1, niters=max(1, round(sweeps / levels)), betas=betas, score=score)
        self.code = omeco.optimize_code(self.inputs, list(network.output), self.sizes, annealer)
        self.tree = Tree(self._steps(self.code.to_dict()))

    def sliced(self, max_elements: int, sweeps: int) -> Tree:
        """Slice the tree, with `sweeps` passes of annealing after each sliced index."""
        import omeco

        score = omeco.ScoreFunction(
            sc_weight=_SLICER_WIDTH_WEIGHT, rw_weight=self.write_weight, sc_target=math.log2(max_elements)
        )
        slicer = omeco.TreeSASlicer(ntrials=1, niters=max(1, sweeps), betas=[_COLDEST], score=score)
        code = omeco.slice_code(self.code, self.inputs, self.sizes, slicer)
        # It may also pick an index of the output, over which nothing is summed.
        return Tree(self._steps(code.to_dict()), tuple(sorted(set(code.slicing()) - set(self.network.output))))

    def _steps(self, root: dict[str, Any]) -> tuple[tuple[int, int], ...]:
        nodes = [root]
        for node in nodes:  # no recursion, since a tree may be as deep as it has tensors
            nodes.extend(node.get("args", ()))
        steps: list[tuple[int, int]] = []
        for node in reversed(nodes):
            numbers = [child["number"] for child in node.get("args", ())] or [self.order[node["tensor_index"]]]
            node["number"] = numbers[0]
            for other in numbers[1:]:
                steps.append((node["number"], other))
                node["number"] = len(self.order) + len(steps) - 1
        return tuple(steps)
