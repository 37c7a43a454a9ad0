"""Multiplies runs of gates on one or two qubits into 4 x 4 matrices, all as one batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Array
from ...circuit.tape import Op
from ..xla import step_matrices


class Run(NamedTuple):
    qubits: tuple[int, ...]  # in ascending order; a single one is the first of the matrix's two
    ops: list[Op]


def recipe_of(runs: Sequence[Run], entries: int, exponents: Sequence[Any], dtype: str) -> step_matrices.Recipe:
    ops, orders = [run.ops for run in runs], [run.qubits for run in runs]
    return step_matrices.recipe_of(ops, orders, 2, entries, exponents, np.finfo(dtype).dtype.name)


def matrices(recipe: step_matrices.Recipe, angles: Array, entries: Array) -> Array:
    """Return the gates by run, the two qubits after them, and the two before."""
    real = step_matrices.matrices(recipe, angles, entries)
    return (real[:, :4, :4] + 1j * real[:, 4:, :4]).reshape(-1, 2, 2, 2, 2)
