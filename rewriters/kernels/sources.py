"""Follows numbers back through a jaxpr to the arrays that they were taken from, and takes them all at once."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from .arrays import Array, take

# Arithmetic is followed this far, since each step may double the work.
DEEPEST = 5

_ELEMENTWISE = frozenset(
    "add sub mul div neg integer_pow sqrt exp log sin cos tanh abs convert_element_type real imag complex".split()
)


def _broadcast(indices: Array, params: Any, _: int) -> Array:
    kept = dict(zip(params["broadcast_dimensions"], indices.shape, strict=True))
    return np.broadcast_to(
        indices.reshape([kept.get(axis, 1) for axis in range(len(params["shape"]))]), params["shape"]
    )


def _slice(indices: Array, params: Any, _: int) -> Array:
    strides = params["strides"] or [1] * indices.ndim
    return indices[tuple(map(slice, params["start_indices"], params["limit_indices"], strides))]


# What an operation that only moves numbers does to their indices, given its parameters and which result is meant.
_VIEWS: dict[str, Callable[[Array, Any, int], Array]] = {
    "slice": _slice,
    "broadcast_in_dim": _broadcast,
    "squeeze": lambda indices, params, _: indices.squeeze(params["dimensions"]),
    "transpose": lambda indices, params, _: indices.transpose(params["permutation"]),
    "unstack": lambda indices, params, result: indices.take(result, params["axis"]),
    "reshape": lambda indices, params, _: indices.transpose(params["dimensions"] or range(indices.ndim)).reshape(
        params["new_sizes"]
    ),
}


class _Formula(NamedTuple):
    """An operation on formulas, or without a primitive, a leaf. It does not say which numbers."""

    primitive: Any
    params: tuple[tuple[str, Any], ...]
    operands: tuple["_Formula", ...]
    dtype: Any


_Leaf = tuple[Any, Array]  # a variable or literal, and flat indices into it


class Sources:
    def __init__(self, equations: Sequence[Any]) -> None:
        self.makers = {variable: equation for equation in equations for variable in equation.outvars}
        self.views: dict[Any, _Leaf] = {}

    def _view(self, variable: Any) -> _Leaf:
        """The array that a variable is a part of, and the indices of that part, in its shape."""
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

    def _formula(self, root: Any, indices: Array, leaves: list[_Leaf], depth: int = 0) -> _Formula:
        maker = None if isinstance(root, Literal) else self.makers.get(root)
        if not maker or maker.primitive.name not in _ELEMENTWISE or depth == DEEPEST:
            leaves.append((root, indices))
            return _Formula(None, (), (), root.aval.dtype)
        operands = []
        for operand in maker.invars:
            source, part = self._view(operand)
            part = part if part.shape == root.aval.shape else np.broadcast_to(part, root.aval.shape)
            operands.append(self._formula(source, part.flat[indices], leaves, depth + 1))
        return _Formula(maker.primitive, tuple(maker.params.items()), tuple(operands), root.aval.dtype)

    def gathering(self, variables: Sequence[Any], dtype: Any) -> tuple[list[Any], Callable[..., Array]]:
        """Other variables, and the function of them that gives the numbers of these in one flat array."""
        groups: dict[_Formula, list[list[_Leaf]]] = defaultdict(list)
        places: dict[_Formula, list[Array]] = defaultdict(list)
        size = 0
        for variable in variables:
            root, indices = self._view(variable)
            leaves: list[_Leaf] = []
            formula = self._formula(root, indices.ravel(), leaves)
            groups[formula].append(leaves)
            places[formula].append(np.arange(size, size := size + indices.size))
        roots = (root for members in groups.values() for leaves in members for root, _ in leaves)
        needed = list(dict.fromkeys(root for root in roots if not isinstance(root, Literal)))

        def gather(*arrays: Array) -> Array:
            values, pieces, index = dict(zip(needed, arrays, strict=True)), [], np.zeros(size, "int32")
            offset = 0
            for formula, members in groups.items():
                columns = [_joined(column, values) for column in zip(*members, strict=True)]
                if formula.primitive:
                    piece = _evaluated(formula, (_taken(*column) for column in columns))
                    columns = [(piece, np.arange(piece.size))]
                index[np.concatenate(places[formula])] = offset + columns[0][1]
                pieces.append(columns[0][0].astype(dtype))
                offset += pieces[-1].size
            return take(jnp.concatenate(pieces), index)

        return needed, gather


def _joined(leaves: Sequence[_Leaf], values: dict[Any, Array]) -> tuple[Array, Array]:
    """The arrays of these leaves end to end, and the leaves' indices in that."""
    literals = [(root, indices) for root, indices in leaves if isinstance(root, Literal)]
    constants = [np.asarray(root.val, root.aval.dtype).ravel()[indices] for root, indices in literals]
    arrays = [np.concatenate(constants)] if constants else []
    offsets: dict[Any, int] = {}
    index, used, size = [], 0, sum(map(len, constants))
    for root, indices in leaves:
        if isinstance(root, Literal):
            index.append(np.arange(used, used := used + len(indices)))
            continue
        if root not in offsets:
            offsets[root], size = size, size + math.prod(root.aval.shape)
            arrays.append(jnp.ravel(values[root]))
        index.append(offsets[root] + indices)
    return arrays[0] if len(arrays) == 1 else jnp.concatenate(arrays), np.concatenate(index).astype("int32")


def _taken(array: Array, index: Array) -> Array:
    return array if np.array_equal(index, np.arange(array.size)) else take(array, index)


def _evaluated(formula: _Formula, leaves: Any) -> Array:
    if formula.primitive is None:
        return next(leaves)
    return formula.primitive.bind(*[_evaluated(x, leaves) for x in formula.operands], **dict(formula.params))
