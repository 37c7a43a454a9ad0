"""Builds the matrices of all steps as one batch, from the angles."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Array, library, matmul, padded, take, unfolded
from ...circuit.gate_forms import FIXED, Form, on_pair
from ...circuit.tape import Op
from .qubit_order import Order
from .reroll import repeat

# An exponent is divided by 2 this many times; the series then errs by its cube over 4 to that power.
HALVINGS = {"float32": 18, "float64": 32}
_NOTHING = Form(np.zeros((3, 2, 2)))


class Recipe(NamedTuple):
    """Each step has one or two pairs of qubits, and each pair a chain of real 8 x 8 factors."""

    parts: Array  # A, B and C of each form
    forms: Array  # by factor, step and pair; those that are multiplied first lie half the chain apart
    slots: Array  # likewise, of the angle
    rates: Array  # likewise
    rows: Array  # likewise, of `given`
    given: Array | None  # 8 x 8 tables of indices into the entries
    wide: Array | None  # by step, a table for a gate on more qubits; all zero where there is none
    exponent_slots: Array | None
    exponent_terms: Array | None  # indices into `generators`
    generators: Array | None


def _real(matrix: Array) -> Array:
    """Return the matrix as it acts on real parts followed by imaginary parts. XLA compiles real algebra faster."""
    return np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])


@functools.lru_cache(maxsize=4096)
def _parts_on_pair(form: Form, places: tuple[int, ...]) -> Array:
    return _real(np.array([on_pair(part, places) for part in form.parts]))


def _entry_indices(op: Op, entries: int, widen: Callable[[Array], Array]) -> Array:
    """Each entry stands as its real part, its imaginary part and minus that. Exponentials follow, each as 8 x 8."""
    side = 1 << len(op.qubits)
    if op.exponential:
        quarters = (3 * entries + 64 * op.slot + np.arange(64)).reshape(2, 4, 2, 4).swapaxes(1, 2)
        return np.block([[widen(x[:: 4 // side, :: 4 // side]) for x in row] for row in quarters])
    real = 3 * widen(op.slot + np.arange(side * side).reshape(side, side))
    return np.block([[real, real + 2], [real + 1, real]])


def recipe_of(
    steps: Sequence[Sequence[Op]],
    orders: Sequence[Order],
    width: int,
    entries: int,
    exponents: Sequence[Any],
    dtype: str,
) -> Recipe:
    known: dict[tuple[Form, tuple[int, ...]], int] = {(FIXED["i"], (0,)): 0, (_NOTHING, (0,)): 1}
    given: list[Array] = [np.zeros((8, 8), int)]
    wide: dict[int, Array] = {}
    chains: list[list[tuple[int, int, float, int]]] = [[] for _ in range(len(steps) * width // 2)]
    for at, (step, order) in enumerate(zip(steps, orders, strict=False)):
        for op in step:
            positions = [order.index(qubit) for qubit in op.qubits]
            chain, places = chains[(at * width + positions[0]) // 2], tuple(x % 2 for x in positions)
            if len(places) > 2:
                wide[at] = _entry_indices(op, entries, functools.partial(np.kron, b=np.eye(16 >> len(places))))
            elif op.form:
                chain.append((known.setdefault((op.form, places), len(known)), op.slot, op.form.rate, 0))
            else:
                given.append(_entry_indices(op, entries, functools.partial(on_pair, places=places)))
                chain.append((1, 0, 0.0, len(given) - 1))

    def column(index: int, dtype: str) -> Array:
        levels = (max([1, *map(len, chains)]) - 1).bit_length()
        table = padded([[factor[index] for factor in chain] for chain in chains], dtype, 1 << levels)
        return table.reshape(-1, *[2] * levels).T.reshape(-1, len(steps), width // 2)

    generators = {bytes(256): 0}
    terms = [[generators.setdefault(generator, len(generators)) for _, generator in row] for row in exponents]
    hermitian = np.frombuffer(b"".join(generators), complex).reshape(-1, 4, 4)
    return Recipe(
        parts=np.array([_parts_on_pair(*key) for key in known], dtype),
        forms=column(0, "int32"),
        slots=column(1, "int32"),
        rates=column(2, dtype),
        rows=column(3, "int32"),
        given=np.array(given, "int32") if len(given) > 1 else None,
        wide=np.array([wide.get(at, np.zeros((32, 32))) for at in range(len(steps))], "int32") if wide else None,
        exponent_slots=padded([[slot for slot, _ in row] for row in exponents], "int32") if exponents else None,
        exponent_terms=padded(terms, "int32") if exponents else None,
        generators=_real(-1j * hermitian).astype(dtype) if terms else None,
    )


def _combined(weights: Array, parts: Array) -> Array:
    """Return the weighted sum of real 8 x 8 matrices. An imaginary weight has a matrix of its own."""
    xp = library(weights)
    if weights.dtype.kind == "c":
        weights = xp.concatenate([weights.real, weights.imag], axis=-1)
        parts = xp.concatenate([parts, xp.concatenate([-parts[..., 4:, :], parts[..., :4, :]], axis=-2)], axis=-3)
    return matmul(weights[..., None, :], parts.reshape(*weights.shape, 64)).reshape(*weights.shape[:-1], 8, 8)


def _exponentials(recipe: Recipe, angles: Array) -> Array:
    """Squares exp(x) - 1 and not exp(x), which would lose a digit every few times."""
    halvings = HALVINGS[recipe.parts.dtype.name]
    generators = take(recipe.generators, unfolded(recipe.exponent_terms))
    small = _combined(take(angles, recipe.exponent_slots) / 2.0**halvings, generators)
    # One more round with other weights gives the start of the series, x + x^2 / 2.
    weights = library(angles).asarray([[1, 0.5]] + [[2, 1]] * halvings, small.dtype)
    grown, _ = repeat(lambda x, weight: (weight[0] * x + weight[1] * matmul(x, x), None), small, weights)
    return grown + np.eye(8, dtype=grown.dtype)


def matrices(recipe: Recipe, angles: Array, entries: Array) -> Array:
    """Return, by step, the real matrix that acts on the real and imaginary parts of its qubits."""
    xp = library(angles)
    entries = xp.stack([entries.real, entries.imag, -entries.imag], axis=1).ravel()
    if recipe.generators is not None:
        entries = xp.concatenate([entries, _exponentials(recipe, angles).ravel()])
    turned = (take(angles, recipe.slots) * recipe.rates)[..., None]
    cos, sin = np.eye(3, dtype=recipe.rates.dtype)[1:]
    pairs = _combined(
        1 - cos - sin + cos * xp.cos(turned) + sin * xp.sin(turned), take(recipe.parts, unfolded(recipe.forms))
    )
    if recipe.given is not None:
        pairs += take(entries, take(recipe.given, unfolded(recipe.rows)))
    while len(pairs) > 1:
        earlier, later = pairs.reshape(2, -1, *pairs.shape[1:])
        pairs = matmul(later, earlier)
    whole = pairs[0, :, 0]
    if pairs.shape[2] == 2:
        first, second = (pairs[0, :, pair].reshape(-1, 2, 4, 2, 4) for pair in range(2))
        both = matmul(first.swapaxes(3, 4).reshape(-1, 32, 2), second.reshape(-1, 2, 32))
        whole = both.reshape(-1, 2, 4, 4, 4, 2, 4).transpose(0, 1, 2, 4, 5, 3, 6).reshape(-1, 32, 32)
    if recipe.wide is not None:
        whole = xp.where(recipe.wide[:, :1, :1] > 0, take(entries, recipe.wide), whole)
    return whole
