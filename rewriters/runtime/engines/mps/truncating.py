"""Runs the gates of an MPS that truncates as one loop, so that compiling takes no longer for more gates.

It makes the swaps and the truncations that `tc.MPSCircuit` would, with TensorCircuit's own decompositions. The loop
has one branch for each shape of matrix, since padding a matrix with zeros would spoil its derivative.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import tensorcircuit as tc

from ...arrays import Array, einsum
from ...circuit.gate_forms import FIXED
from ...circuit.tape import Op
from . import pair_matrices
from .pair_matrices import Run

NAME = "truncating MPS"
# All tensors are stored with the largest bond.
MOST_ENTRIES = 1 << 24


class Action(NamedTuple):
    """A gate and its limit on the bond. Without operations, the centre moves to the nearest of a range of qubits."""

    qubits: tuple[int, ...]
    ops: tuple[Op, ...] = ()
    limit: int = 0


class Layout(NamedTuple):
    bonds: tuple[int, ...]  # bond k lies before qubit k
    centre: int
    # TensorCircuit's centre also moves for measurements and unitary one-qubit gates, and decides how it swaps.
    stock_centre: int


def _fit(tensor: Array, like: Array) -> Array:
    return jnp.pad(tensor, [(0, full - own) for full, own in zip(like.shape, tensor.shape, strict=True)])


def _on_one(first: Array, second: Array, gate: Array, _: Array) -> tuple[Array, Array]:
    return einsum("oi,lir->lor", gate[:, 0, :, 0], first), second


def _to_right(left: int, middle: int, first: Array, second: Array, *_: Array) -> tuple[Array, Array]:
    isometry, rest = tc.backend.qr(first[:left, :, :middle], pivot_axis=2)
    return _fit(isometry, first), _fit(einsum("lm,mir->lir", rest, second[:middle]), second)


def _to_left(middle: int, right: int, first: Array, second: Array, *_: Array) -> tuple[Array, Array]:
    rest, isometry = tc.backend.rq(second[:middle, :, :right], pivot_axis=1)
    return _fit(einsum("lim,mr->lir", first[:, :, :middle], rest), first), _fit(isometry, second)


def _on_two(left: int, kept: int, right: int, first: Array, second: Array, gate: Array, goes_right: Array) -> Any:
    both = einsum("abij,lijr->labr", gate, einsum("lim,mjr->lijr", first[:left], second[:, :, :right]))
    u, weights, v, _ = tc.backend.svd(both, pivot_axis=2, max_singular_values=kept)
    u, v = u * jnp.where(goes_right, 1, weights), v * jnp.where(goes_right, weights, 1)[:, None, None]
    return _fit(u, first), _fit(v, second)


class _Steps:
    """Follows the centre and the bonds through the actions, as TensorCircuit would."""

    def __init__(self, layout: Layout) -> None:
        self.bonds, self.centre, self.largest = list(layout.bonds), layout.centre, max(layout.bonds)
        self.stock_centre = layout.stock_centre
        self.runs = [Run((0, 1), [Op((0, 1), FIXED["swap"])])]
        self.branches: dict[tuple[Any, ...], int] = {}
        self.rows: list[tuple[int, int, int, bool]] = []  # the first qubit, the branch, the run, and the centre's side

    def _add(self, qubit: int, branch: tuple[Any, ...], run: int = 0, goes_right: bool = False) -> None:
        self.rows.append((qubit, self.branches.setdefault(branch, len(self.branches)), run, goes_right))

    def _move(self, target: int) -> None:
        bonds = self.bonds
        for at in range(self.centre, target):
            self._add(at, (_to_right, bonds[at], bonds[at + 1]))
            bonds[at + 1] = min(2 * bonds[at], bonds[at + 1])
        for at in range(self.centre, target, -1):
            self._add(at - 1, (_to_left, bonds[at], bonds[at + 1]))
            bonds[at] = min(bonds[at], 2 * bonds[at + 1])
        self.centre = target

    def _neighbours(self, first: int, run: int, limit: int, goes_right: bool) -> None:
        left, right = self.bonds[first], self.bonds[first + 2]
        self.bonds[first + 1] = kept = min(2 * left, 2 * right, limit)
        self._add(first, (_on_two, left, kept, right), run, goes_right)
        self.centre, self.largest = first + goes_right, max(self.largest, kept)

    def _swap(self, start: int, stop: int, limit: int) -> None:
        self._move(start)
        for first in range(start, stop) if start < stop else range(start - 1, stop - 1, -1):
            self._neighbours(first, 0, limit, start < stop)

    def take(self, action: Action) -> None:
        (low, high), limit, run = (action.qubits[0], action.qubits[-1]), action.limit, len(self.runs)
        if not action.ops:
            self.stock_centre = min(max(self.stock_centre, low), high)
            return
        self.runs.append(Run(action.qubits, list(action.ops)))
        if low == high:
            if not all(op.form and op.form.unitary for op in action.ops):
                self._move(low)
            self.stock_centre = low
            self._add(low, (_on_one,), run)
            return
        # The qubit that is nearer to the centre is swapped to the other, and back.
        is_low = abs(low - self.stock_centre) < abs(high - self.stock_centre)
        home, beside = (low, high - 1) if is_low else (high, low + 1)
        self._swap(home, beside, limit)
        self._neighbours(beside if is_low else low, run, limit, not is_low)
        self._swap(beside, home, limit)
        self.stock_centre = home


def start(qubits: int, dtype: str) -> tuple[Layout, Array]:
    return Layout((1,) * (qubits + 1), 0, 0), np.tile([1, 0], (qubits, 1)).reshape(-1, 1, 2, 1).astype(dtype)


@functools.lru_cache(maxsize=32)
def program_of(
    layout: Layout, actions: tuple[Action, ...], entries: int, exponents: tuple[Any, ...], dtype: str
) -> tuple[Layout, Callable[[Array, Array, Array], Array]]:
    """Return the layout after the actions, and a function of the padded tensors, the angles and the entries."""
    steps = _Steps(layout)
    for action in actions:
        steps.take(action)
    recipe, rows = pair_matrices.recipe_of(steps.runs, entries, exponents, dtype), np.array(steps.rows, "int32")
    branches = [functools.partial(function, *bonds) for function, *bonds in steps.branches]
    # A gradient would otherwise keep, for each step, what every branch needs.
    update = jax.checkpoint(lambda branch, *operands: jax.lax.switch(branch, branches, *operands), prevent_cse=False)

    def step(tensors: Array, row: Sequence[Array]) -> tuple[Array, None]:
        (qubit, branch, _, goes_right), gate = row
        pair = update(branch, *jax.lax.dynamic_slice_in_dim(tensors, qubit, 2), gate, goes_right > 0)
        return jax.lax.dynamic_update_slice_in_dim(tensors, jnp.stack(pair), qubit, 0), None

    def run(tensors: Array, angles: Array, entries: Array) -> Array:
        growth, bond = steps.largest - tensors.shape[1], max(steps.bonds)
        # The last qubit gets a neighbour, since each step takes two.
        wider = jnp.pad(tensors, [(0, 1), (0, growth), (0, 0), (0, growth)])
        gates = pair_matrices.matrices(recipe, angles, entries)[rows[:, 2]]
        last, _ = jax.lax.scan(step, wider, (rows, gates))
        return last[:-1, :bond, :, :bond]

    return Layout(tuple(steps.bonds), steps.centre, steps.stock_centre), jax.jit(run)
