"""Notes a script's networks, and hands it made-up results in place of theirs. Only trials carry this file."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorcircuit as tc

from . import contractor
from .contractor import FEWEST_NODES, Described
from .execute import HELD_ELEMENTS, is_traced
from .simplify import simplified

# The script is ended at a result that would take too much memory even to make up.
LARGEST_RESULT_ELEMENTS = 2**26


def _placeholder(result: Any, traced: list[Any], on_gradient: Callable[[], None]) -> Any:
    """Return a made-up traced result, whose derivative rule reports that a gradient is taken."""
    import jax

    @jax.custom_jvp
    def placeholder(_: list[Any]) -> Any:
        return jax.numpy.full(result.shape, result.flat[0])

    @placeholder.defjvp
    def _(primals: Any, __: Any) -> tuple[Any, Any]:
        on_gradient()
        return placeholder(*primals), jax.numpy.zeros(result.shape, result.dtype)

    return placeholder(traced)


def capture(note: Callable[..., Any]) -> None:
    def made_up(network: Described) -> Any:
        tensors, shape = [node.tensor for node in network.nodes], [edge.dimension for edge in network.edges]
        traced, elements = list(filter(is_traced, tensors)), math.prod(shape)
        facts = None
        if len(tensors) >= FEWEST_NODES:
            facts = note(simplified(network.raw, network.forms).shape, network.raw, tc, bool(traced))
        elif max(elements, *(math.prod(tensor.shape) for tensor in tensors)) <= HELD_ELEMENTS:
            return None
        if elements > LARGEST_RESULT_ELEMENTS:
            sys.exit()
        result = np.full(shape, elements**-0.5, tc.dtypestr)
        if traced:
            return _placeholder(result, traced, lambda: setattr(facts, "gradient", True) if facts else None)
        return tc.backend.convert_to_tensor(result)

    contractor.contracted = made_up
    contractor.install()
