"""Builds the matrices of all steps as one batch, from the angles."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, library, take
from .fuse import Step
from .gate_forms import FIXED, Form
from .layout import Order, padded
from .reroll import repeat
from .tape import Op

# An exponent is divided by 2 this many times; the series then errs by its cube over 4 to that power.
HALVINGS = {"complex64": 20, "complex128": 32}


class Recipe(NamedTuple):
    """Each step has one or two pairs of qubits, and each pair a chain of 4 x 4 factors."""

    parts: Array  # A, B and C of each form
    forms: Array  # by place in the chain, step and pair; beyond `parts`, a row of `given`
    slots: Array  # likewise, of the angle
    rates: Array  # likewise
    given: Array | None  # 4 x 4 tables of indices into the entries
    wide: Array | None  # by step, a table for a gate on more qubits; all zero where there is none
    exponent_slots: Array | None
    exponent_terms: Array | None  # indices into `generators`
    generators: Array | None


def _on_pair(matrix: Array, places: tuple[int, ...]) -> Array:
    """A matrix on these places of a pair, as 4 x 4."""
    one, swap = np.eye(2, dtype=int), [0, 2, 1, 3]
    if len(places) == 1:
        return np.kron(one, matrix) if places[0] else np.kron(matrix, one)
    return matrix[swap][:, swap] if places[0] else matrix


@functools.lru_cache(maxsize=4096)
def _parts_on_pair(form: Form, places: tuple[int, ...]) -> Array:
    return np.array([_on_pair(part, places) for part in form.parts])


def _entry_indices(op: Op, entries: int) -> Array:
    """The exponentials stand after the entries, each as 4 x 4."""
    side = 1 << len(op.qubits)
    if op.exponential:
        return entries + 16 * op.slot + np.arange(16).reshape(4, 4)[:: 4 // side, :: 4 // side]
    return op.slot + np.arange(side * side).reshape(side, side)


def recipe_of(
    steps: Sequence[Step], orders: Sequence[Order], width: int, entries: int, exponents: Sequence[Any], dtype: str
) -> Recipe:
    known: dict[tuple[Form, tuple[int, ...]], int] = {(FIXED["i"], (0,)): 0}
    given: list[Array] = []
    wide: dict[int, Array] = {}
    chains: list[list[tuple[int, int, float]]] = [[] for _ in range(len(steps) * width // 2)]
    for at, (step, order) in enumerate(zip(steps, orders, strict=False)):
        for op in (op for chain in step.chains for op in chain.ops):
            positions = [order.index(qubit) for qubit in op.qubits]
            chain, places = chains[(at * width + positions[0]) // 2], tuple(x % 2 for x in positions)
            if len(places) > 2:
                wide[at] = np.kron(_entry_indices(op, entries), np.eye(16 >> len(places), dtype=int))
            elif op.form:
                chain.append((known.setdefault((op.form, places), len(known)), op.slot, op.form.rate))
            else:
                given.append(_on_pair(_entry_indices(op, entries), places))
                chain.append((-len(given), 0, 0.0))

    def column(index: int, dtype: str) -> Array:
        return padded([[factor[index] for factor in chain] for chain in chains], dtype).T.reshape(-1, *shape)

    shape = (len(steps), width // 2)
    forms = column(0, "int32")
    generators = {bytes(256): 0}
    terms = [[generators.setdefault(generator, len(generators)) for _, generator in row] for row in exponents]
    return Recipe(
        parts=np.array([_parts_on_pair(*key) for key in known], dtype),
        forms=np.where(forms < 0, len(known) - 1 - forms, forms),
        slots=column(1, "int32"),
        rates=column(2, np.finfo(dtype).dtype.name),
        given=np.array(given, "int32") if given else None,
        wide=np.array([wide.get(at, np.zeros((16, 16))) for at in range(len(steps))], "int32") if wide else None,
        exponent_slots=padded([[slot for slot, _ in row] for row in exponents], "int32") if exponents else None,
        exponent_terms=padded(terms, "int32") if exponents else None,
        generators=np.frombuffer(b"".join(generators), complex).reshape(-1, 4, 4).astype(dtype) if terms else None,
    )


def _product(left: Array, right: Array) -> Array:
    # For matrices this small, a library call for each costs more than the arithmetic.
    return (left[..., :, :, None] * right[..., None, :, :]).sum(axis=-2)


def _exponentials(recipe: Recipe, angles: Array) -> Array:
    """Squares exp(x) - 1 and not exp(x), which would lose a digit every few times."""
    halvings = HALVINGS[recipe.parts.dtype.name]
    terms = take(angles, recipe.exponent_slots)[..., None, None] * take(recipe.generators, recipe.exponent_terms)
    small = terms.sum(axis=1) * (-1j / 2.0**halvings)
    # One more round with other weights gives the start of the series, x + x^2 / 2.
    weights = library(angles).asarray([[1, 0.5]] + [[2, 1]] * halvings, recipe.rates.dtype)
    grown, _ = repeat(lambda x, weight: (weight[0] * x + weight[1] * _product(x, x), None), small, weights)
    return grown + np.eye(4, dtype=grown.dtype)


def matrices(recipe: Recipe, angles: Array, entries: Array) -> Array:
    """By step, the real matrix that acts on the real and imaginary parts of its qubits."""
    xp, (a, b, c) = library(angles), (recipe.parts[:, index] for index in range(3))
    if recipe.generators is not None:
        entries = xp.concatenate([entries, _exponentials(recipe, angles).ravel()])
    if recipe.given is not None:
        a = xp.concatenate([a, take(entries, recipe.given)])
        b, c = (xp.pad(part, [(0, len(recipe.given)), (0, 0), (0, 0)]) for part in (b, c))

    def extend(product: Array, factor: tuple[Array, Array, Array]) -> tuple[Array, None]:
        form, cos, sin = factor
        return _product(take(a, form) + take(b, form) * cos + take(c, form) * sin, product), None

    turned = (take(angles, recipe.slots) * recipe.rates)[..., None, None]
    start = xp.broadcast_to(xp.eye(4, dtype=a.dtype), (*recipe.forms.shape[1:], 4, 4))
    pairs, _ = repeat(extend, start, (recipe.forms, xp.cos(turned), xp.sin(turned)))
    whole = pairs[:, 0]
    if pairs.shape[1] == 2:
        whole = (whole[:, :, None, :, None] * pairs[:, 1, None, :, None, :]).reshape(-1, 16, 16)
    if recipe.wide is not None:
        whole = xp.where(recipe.wide[:, :1, :1] > 0, take(entries, recipe.wide), whole)
    rows = (xp.concatenate(row, axis=2) for row in ([whole.real, -whole.imag], [whole.imag, whole.real]))
    return xp.concatenate(list(rows), axis=1)
