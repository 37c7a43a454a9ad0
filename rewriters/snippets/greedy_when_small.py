import functools
import math
import sys
from typing import Any

import opt_einsum
import tensorcircuit as tc


def greedy_when_small(most_elements: int) -> None:
    """Contract greedily where that makes no larger tensor, and leave other networks to the contractor that is set."""
    thorough, quick = tc.cons.contractor, tc.set_contractor("greedy", preprocessing=True, set_global=False)

    @functools.lru_cache(256)
    def is_small(inputs: Any, output: Any, sizes: Any) -> bool:
        terms = [set(term) for term in inputs]
        for step in opt_einsum.paths.greedy(list(terms), set(output), dict(enumerate(sizes))):
            terms.append(functools.reduce(set.symmetric_difference, [terms.pop(at) for at in sorted(step)[::-1]]))
            if math.prod(sizes[index] for index in terms[-1]) > most_elements:
                return False
        return True

    def contract(nodes: Any, *args: Any, **options: Any) -> Any:
        edges = {edge: at for at, edge in enumerate(dict.fromkeys(edge for node in nodes for edge in node.edges))}
        inputs = tuple(tuple(edges[edge] for edge in node.edges) for node in nodes)
        output = tuple(at for edge, at in edges.items() if edge.is_dangling())
        is_quick = is_small(inputs, output, tuple(edge.dimension for edge in edges))
        return (quick if is_quick else thorough)(nodes, *args, **options)

    for name, module in list(sys.modules.items()):
        if name.startswith("tensorcircuit"):  # each of its modules holds the contractor
            vars(module)["contractor"] = contract
