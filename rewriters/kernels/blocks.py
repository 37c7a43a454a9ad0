"""Builds the matrices of all steps as one batch, from the angles."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, library, take, unfolded
from .fuse import Step
from .gate_forms import FIXED, Form
from .layout import Order, padded
from .reroll import repeat
from .tape import Op

# An exponent is divided by 2 this many times; the series then errs by its cube over 4 to that power.
HALVINGS = {"complex64": 20, "complex128": 32}
_NOTHING = Form(np.zeros((3, 2, 2)))


class Recipe(NamedTuple):
    """Each step has one or two pairs of qubits, and each pair a chain of 4 x 4 factors."""

    parts: Array  # A, B and C of each form
    forms: Array  # by factor, step and pair; those that are multiplied first lie half the chain apart
    slots: Array  # likewise, of the angle
    rates: Array  # likewise
    rows: Array  # likewise, of `given`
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
    known: dict[tuple[Form, tuple[int, ...]], int] = {(FIXED["i"], (0,)): 0, (_NOTHING, (0,)): 1}
    given: list[Array] = [np.zeros((4, 4), int)]
    wide: dict[int, Array] = {}
    chains: list[list[tuple[int, int, float, int]]] = [[] for _ in range(len(steps) * width // 2)]
    for at, (step, order) in enumerate(zip(steps, orders, strict=False)):
        for op in (op for chain in step.chains for op in chain.ops):
            positions = [order.index(qubit) for qubit in op.qubits]
            chain, places = chains[(at * width + positions[0]) // 2], tuple(x % 2 for x in positions)
            if len(places) > 2:
                wide[at] = np.kron(_entry_indices(op, entries), np.eye(16 >> len(places), dtype=int))
            elif op.form:
                chain.append((known.setdefault((op.form, places), len(known)), op.slot, op.form.rate, 0))
            else:
                given.append(_on_pair(_entry_indices(op, entries), places))
                chain.append((1, 0, 0.0, len(given) - 1))

    def column(index: int, dtype: str) -> Array:
        levels = (max([1, *map(len, chains)]) - 1).bit_length()
        table = padded([[factor[index] for factor in chain] for chain in chains], dtype, 1 << levels)
        return table.reshape(-1, *[2] * levels).T.reshape(-1, len(steps), width // 2)

    generators = {bytes(256): 0}
    terms = [[generators.setdefault(generator, len(generators)) for _, generator in row] for row in exponents]
    return Recipe(
        parts=np.array([_parts_on_pair(*key) for key in known], dtype),
        forms=column(0, "int32"),
        slots=column(1, "int32"),
        rates=column(2, np.finfo(dtype).dtype.name),
        rows=column(3, "int32"),
        given=np.array(given, "int32") if len(given) > 1 else None,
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


def _factors(recipe: Recipe, angles: Array, entries: Array) -> Array:
    parts = take(recipe.parts, unfolded(recipe.forms))
    turned = (take(angles, recipe.slots) * recipe.rates)[..., None, None]
    xp, (a, b, c) = library(angles), (parts[..., index, :, :] for index in range(3))
    factors = a + b * xp.cos(turned) + c * xp.sin(turned)
    if recipe.given is not None:
        factors += take(take(entries, recipe.given), recipe.rows)
    return factors


def matrices(recipe: Recipe, angles: Array, entries: Array) -> Array:
    """By step, the real matrix that acts on the real and imaginary parts of its qubits."""
    xp = library(angles)
    if recipe.generators is not None:
        entries = xp.concatenate([entries, _exponentials(recipe, angles).ravel()])
    pairs = _factors(recipe, angles, entries)
    while len(pairs) > 1:
        earlier, later = pairs.reshape(2, -1, *pairs.shape[1:])
        pairs = _product(later, earlier)
    whole = pairs[0, :, 0]
    if pairs.shape[2] == 2:
        whole = (whole[:, :, None, :, None] * pairs[0, :, 1, None, :, None, :]).reshape(-1, 16, 16)
    if recipe.wide is not None:
        whole = xp.where(recipe.wide[:, :1, :1] > 0, take(entries, recipe.wide), whole)
    side = 2 * whole.shape[-1]
    quarters = np.array([[1, 1j], [-1j, 1]], whole.dtype)[:, None, :, None]
    return (quarters * whole[:, None, :, None, :]).real.reshape(-1, side, side)
