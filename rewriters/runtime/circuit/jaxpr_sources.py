"""Follows gates' numbers back through a jaxpr to the arrays that they were taken from, and computes them as a batch.

A script computes each angle or matrix by its own few operations, such as `cos(theta[i]) * A + sin(theta[i]) * B`.
Numbers with the same formula are computed by one `vmap` of it, on operands that one gather takes from their arrays.
"""

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from ..arrays import Array, is_traced, take

# A formula is followed this far. Values that it shares with others are computed again, so it must stay small.
DEEPEST = 32
MOST_NODES = 128
LARGEST_OPERAND = 256

_OPERATIONS = frozenset(
    "add sub mul div neg integer_pow sqrt square exp log sin cos tanh abs sign conj convert_element_type real imag "
    "complex select_n gt ge lt le eq ne broadcast_in_dim reshape squeeze transpose concatenate stack "
    "dot_general".split()
)
# Functions of jax.numpy that appear in a jaxpr as calls.
_FUNCTIONS = ("kron", "outer", "_where")


def _slice(indices: Array, params: Any, _: int) -> Array:
    strides = params["strides"] or [1] * indices.ndim
    return indices[tuple(map(slice, params["start_indices"], params["limit_indices"], strides))]


# What an operation that only moves numbers does to their indices, given its parameters and which result is meant.
_VIEWS: dict[str, Callable[[Array, Any, int], Array]] = {
    "slice": _slice,
    "squeeze": lambda indices, params, _: indices.squeeze(params["dimensions"]),
    "transpose": lambda indices, params, _: indices.transpose(params["permutation"]),
    "unstack": lambda indices, params, result: indices.take(result, params["axis"]),
    "reshape": lambda indices, params, _: indices.transpose(params["dimensions"] or range(indices.ndim)).reshape(
        params["new_sizes"]
    ),
}


class _Node(NamedTuple):
    """An operation on earlier nodes of its formula or, without a primitive, a leaf."""

    primitive: Any
    params: tuple[tuple[str, Any], ...]
    operands: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: Any


_Formula = tuple[_Node, ...]  # the last is the result; it does not say which numbers the leaves are
_Leaf = tuple[Any, Array]  # a variable or a literal, and flat indices into it


@dataclass(frozen=True, eq=False)
class _Gathering:
    needed: list[Any]  # variables of the jaxpr
    compute: Callable[[dict[Any, Array]], Array]  # from their values

    def __call__(self, *values: Array) -> list[Array]:
        return [self.compute(dict(zip(self.needed, values, strict=True)))]


def _is_simple(equation: Any) -> bool:
    name = equation.primitive.name
    is_known = name in _OPERATIONS or (name in ("jit", "pjit") and equation.params["name"] in _FUNCTIONS)
    arrays = (x.aval for x in (*equation.invars, *equation.outvars))
    is_small = is_known and all(isinstance(x.dtype, np.dtype) and 0 < x.size <= LARGEST_OPERAND for x in arrays)
    return is_small and len(equation.outvars) == 1 and not equation.effects


class Sources:
    def __init__(self, equations: Sequence[Any]) -> None:
        self.makers = {variable: equation for equation in equations for variable in equation.outvars}
        self.views: dict[Any, _Leaf] = {}

    def _view(self, variable: Any) -> _Leaf:
        """Return the array that a variable is a part of, and the indices of that part, in its shape."""
        if isinstance(variable, Literal):
            return variable, np.arange(np.size(variable.val)).reshape(np.shape(variable.val))
        if variable not in self.views:
            maker, shape = self.makers.get(variable), variable.aval.shape
            if maker and maker.primitive.name in _VIEWS and len(maker.invars) == 1:
                root, indices = self._view(maker.invars[0])
                moved = _VIEWS[maker.primitive.name](indices, maker.params, maker.outvars.index(variable))
                self.views[variable] = root, np.asarray(moved)
            else:
                self.views[variable] = variable, np.arange(math.prod(shape)).reshape(shape)
        return self.views[variable]

    def _formula(self, result: Any, deepest: int) -> tuple[_Formula, list[_Leaf]]:
        nodes: list[_Node] = []
        leaves: list[_Leaf] = []
        places: dict[int, int] = {}

        def place_of(variable: Any, depth: int) -> int:
            if id(variable) in places:
                return places[id(variable)]
            (root, indices), aval = self._view(variable), variable.aval
            is_computed = not isinstance(root, Literal) and root in self.makers and indices.size == root.aval.size
            maker = self.makers[variable] if is_computed and depth < deepest and len(nodes) < MOST_NODES else None
            if maker and _is_simple(maker):
                operands = tuple(place_of(operand, depth + 1) for operand in maker.invars)
                nodes.append(_Node(maker.primitive, tuple(maker.params.items()), operands, aval.shape, aval.dtype))
            else:
                leaves.append((root, indices.ravel()))
                nodes.append(_Node(None, (), (), aval.shape, aval.dtype))
            places[id(variable)] = len(nodes) - 1
            return len(nodes) - 1

        place_of(result, 0)
        return tuple(nodes), leaves

    def gathering(self, variables: Sequence[Any], dtype: Any, nesting: int = 1) -> _Gathering:
        """Plan how to compute the numbers of these variables as one flat array."""
        groups: dict[_Formula, list[list[_Leaf]]] = defaultdict(list)
        places: dict[_Formula, list[Array]] = defaultdict(list)
        size = 0
        found = [self._formula(variable, DEEPEST) for variable in variables]
        counts = Counter(formula for formula, _ in found)
        for variable, (formula, leaves) in zip(variables, found, strict=True):
            if counts[formula] == 1:  # a batch of one gains nothing
                formula, leaves = self._formula(variable, 0)
            groups[formula].append(leaves)
            places[formula].append(np.arange(size, size := size + variable.aval.size))
        columns = {
            x: [self._column(leaves, nesting) for leaves in zip(*members, strict=True)] for x, members in groups.items()
        }

        def gather(values: dict[Any, Array]) -> Array:
            pieces, index, offset = [], np.zeros(size, "int32"), 0
            for formula, own in columns.items():
                if formula[-1].primitive:
                    operands = [
                        _taken(joined.compute(values), at).reshape(len(groups[formula]), -1) for joined, at in own
                    ]
                    piece = jax.vmap(functools.partial(_evaluated, formula))(operands).ravel()
                    order = np.arange(piece.size)
                else:
                    piece, order = own[0][0].compute(values), own[0][1]
                index[np.concatenate(places[formula])] = offset + order
                pieces.append(piece.astype(dtype))
                offset += piece.size
            return _taken(jnp.concatenate(pieces), index)

        needed = (variable for own in columns.values() for joined, _ in own for variable in joined.needed)
        return _Gathering(list(dict.fromkeys(needed)), gather)

    def _column(self, leaves: Sequence[_Leaf], nesting: int) -> tuple[_Gathering, Array]:
        """Return the arrays of these leaves end to end, and the leaves' indices in that."""
        roots = list({id(root): root for root, _ in leaves}.values())
        offsets = dict(zip(map(id, roots), np.cumsum([0, *(root.aval.size for root in roots)]), strict=False))
        index = np.concatenate([offsets[id(root)] + indices for root, indices in leaves]).astype("int32")
        variables = [root for root in roots if not isinstance(root, Literal)]
        # The arrays may share a formula in their turn, as when a script computes the angles of each layer at once.
        if nesting and sum(root in self.makers for root in variables) > 1:
            return self.gathering(roots, roots[0].aval.dtype, nesting - 1), index

        def join(values: dict[Any, Array]) -> Array:
            arrays = (root.val if isinstance(root, Literal) else values[root] for root in roots)
            pieces: list[Array] = []
            for are_traced, run in itertools.groupby(arrays, is_traced):
                flat = [x.ravel() if are_traced else np.asarray(x, roots[0].aval.dtype).ravel() for x in run]
                pieces += flat if are_traced else [np.concatenate(flat)]
            return pieces[0] if len(pieces) == 1 else jnp.concatenate(pieces)

        return _Gathering(variables, join), index


def _taken(array: Array, index: Array) -> Array:
    return array if np.array_equal(index, np.arange(array.size)) else take(array, index)


def _evaluated(formula: _Formula, leaves: Sequence[Array]) -> Array:
    values: list[Array] = []
    unused = iter(leaves)
    for node in formula:
        if node.primitive is None:
            values.append(next(unused).reshape(node.shape))
        else:
            result = node.primitive.bind(*(values[at] for at in node.operands), **dict(node.params))
            values.append(result[0] if node.primitive.multiple_results else result)
    return values[-1]
