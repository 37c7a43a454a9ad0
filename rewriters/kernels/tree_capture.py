"""Notes a script's networks, and hands it made-up results in place of theirs. Only trials carry this file."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorcircuit as tc

from . import tree_contractor
from .tree_contractor import FEWEST_NODES, Described
from .tree_network import simplified
from .tree_steps import HELD_ELEMENTS, is_traced

# The script is ended at a result that would take too much memory even to make up.
LARGEST_RESULT_ELEMENTS = 2**26


def _standing_in(result: Any, traced: list[Any], on_gradient: Callable[[], None]) -> Any:
    """Only a rule for the derivative sees one that is taken of a function that has already been traced."""
    import jax

    @jax.custom_jvp
    def stand_in(_: list[Any]) -> Any:
        return jax.numpy.full(result.shape, result.flat[0])

    @stand_in.defjvp
    def _(primals: Any, __: Any) -> tuple[Any, Any]:
        on_gradient()
        return stand_in(*primals), jax.numpy.zeros(result.shape, result.dtype)

    return stand_in(traced)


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
            return _standing_in(result, traced, lambda: setattr(facts, "gradient", True) if facts else None)
        return tc.backend.convert_to_tensor(result)

    tree_contractor.contracted = made_up
    tree_contractor.install()
