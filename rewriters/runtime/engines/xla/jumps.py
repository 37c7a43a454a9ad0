"""Runs steps among which some are jumps: noise channels that weigh their operators on the state first."""

import jax
import numpy as np

from ...arrays import Array, choose, library, matmul, take
from ...circuit.noise import pick_operator, safe_root
from ...circuit.tape import Jumps
from . import apply_step
from .apply_step import Row
from .reroll import repeat


def walk(state: Array, rows: Row, numbers: Array, jumps: Jumps, entries: Array, rolled: bool) -> Array:
    """`numbers` has, by step, which jump it is, or -1."""
    xp = library(entries)
    kraus = take(entries, jumps.entries)
    kraus = xp.block([[kraus.real, -kraus.imag], [kraus.imag, kraus.real]])

    def jump(state: Array, row: Row, number: Array) -> Array:
        operators, top = take(kraus, number), state.reshape(8, -1)
        weights = (matmul(operators, matmul(top, top.T)) * operators).sum(axis=(1, 2))
        pick = pick_operator(take(jumps.draws, number), weights, take(jumps.counts, number))
        chosen = take(operators, pick) / safe_root(take(weights, pick))
        return apply_step.permuted(matmul(chosen, top).ravel(), row.moves.onward)

    def step(state: Array, both: tuple[Row, Array]) -> tuple[Array, None]:
        return choose(both[1] >= 0, jump, lambda state, row, _: apply_step.forward(state, row), state, *both), None

    return repeat(step if xp is np else jax.checkpoint(step, prevent_cse=False), state, (rows, numbers), rolled)[0]
