"""Finds and slices a tree for a network that the file does not hold, so that the limit on memory still holds."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import opt_einsum

from .file_format import Order, Shape

# The imports and the compiler take about this much. However large they are, the tensors get a quarter of the limit.
PROCESS_BYTES = 600e6
# A step holds its operands, their transposes and its result, while other branches wait.
LARGEST_COPIES = 6
# A gradient keeps what a slice writes, and as much again on its way back.
WRITTEN_COPIES = 3
# More would never end.
MOST_SLICES = 2**30


def _steps(shape: Shape, finder: Callable[..., Any]) -> tuple[tuple[int, int], ...]:
    """Return the path of a finder with the interface of opt_einsum, as pairs of the tensors' numbers."""
    symbols = [opt_einsum.get_symbol(index) for index in range(len(shape.sizes))]
    inputs, output = [{symbols[x] for x in term} for term in shape.inputs], {symbols[x] for x in shape.output}
    waiting, steps = list(range(len(inputs))), list[tuple[int, int]]()
    for positions in finder(inputs, output, dict(zip(symbols, shape.sizes, strict=True))):
        result, *others = (waiting.pop(at) for at in sorted(positions, reverse=True))
        for other in others:
            steps.append((result, other))
            result = len(inputs) + len(steps) - 1
        waiting.append(result)
    return tuple(steps)


def _results(shape: Shape, steps: tuple[tuple[int, int], ...]) -> list[set[int]]:
    """Return the indices of each step's result."""
    terms = [set(term) for term in shape.inputs]
    holders = Counter(index for term in [*terms, set(shape.output)] for index in term)
    for left, right in steps:
        holders.subtract(terms[left] & terms[right])
        terms.append({index for index in terms[left] | terms[right] if holders[index] > 1})
    return terms[len(shape.inputs) :]


def order_within(shape: Shape, max_memory: int, itemsize: int, is_traced: bool, finder: Callable[..., Any]) -> Order:
    """Return an order whose tensors fit. A traced network may be differentiated, and then holds all that it writes."""
    steps, sliced = _steps(shape, finder), list[int]()
    results, room = _results(shape, steps), max(max_memory - PROCESS_BYTES, max_memory / 4) / itemsize

    def elements(indices: Any) -> int:
        return math.prod(shape.sizes[index] for index in indices)

    while results:
        sizes = list(map(elements, results))
        if LARGEST_COPIES * max(sizes) <= room and (not is_traced or WRITTEN_COPIES * sum(sizes) <= room):
            break
        # Slice the index that the most of the written elements depend on.
        weights = Counter[int]()
        for result, size in zip(results, sizes, strict=True):
            weights.update({index: size for index in result.difference(shape.output) if shape.sizes[index] > 1})
        if not weights or max(sizes) <= elements(shape.output) > room / LARGEST_COPIES:
            break
        sliced.append(weights.most_common(1)[0][0])
        results = [result - {sliced[-1]} for result in results]
    if elements(shape.output) * itemsize > max_memory or elements(sliced) > MOST_SLICES:
        raise MemoryError(
            f"A network that has no saved tree does not fit into {max_memory:,} bytes. Run tc-optimize again with "
            'these arguments, or raise "max_memory" in the file of trees beside the script.'
        )
    return Order(steps, tuple(sorted(sliced)))
