"""Applies one step to the state: a phase, a matrix on the top qubits, and the permutation for the next step."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from ...arrays import Array, choose, library, matmul, sign_factors, signed_sums, take
from .qubit_order import Moves

# Terms of the series for sine and cosine that reach full precision up to a quarter turn.
SERIES_TERMS = {"float32": 7, "float64": 11}


class Row(NamedTuple):
    matrix: Array
    phase_angles: Array | None
    moves: Moves


def as_parts(state: Array) -> Array:
    """Return all real parts of a state, and then all imaginary parts."""
    return library(state).concatenate([state.real, state.imag])


def as_state(parts: Array) -> Array:
    real, imaginary = parts.reshape(2, -1)
    return real + 1j * imaginary if library(real) is np else jax.lax.complex(real, imaginary)


def permuted(state: Array, tables: tuple[Array, ...]) -> Array:
    high, middle, low = tables
    return take(state, (high[:, None, None] ^ middle[:, None] ^ low).ravel())


def _moved(states: tuple[Array, ...], tables: tuple[Array, ...], cycles: Array | None, rows: int) -> Array:
    def by_tables(*states: Array) -> tuple[Array, ...]:
        return tuple(permuted(state, tables) for state in states)

    def transposed(*states: Array) -> tuple[Array, ...]:
        return tuple(state.reshape(2, rows, -1).swapaxes(1, 2).ravel() for state in states)

    return by_tables(*states) if cycles is None else choose(cycles, transposed, by_tables, *states)


def onward(state: Array, row: Row) -> Array:
    return _moved((state,), row.moves.onward, row.moves.cycles, len(row.matrix) // 2)[0]


def back(row: Row, *states: Array) -> Array:
    return _moved(states, row.moves.back, row.moves.cycles, states[0].size // len(row.matrix))


@jax.custom_jvp
def _cos_and_sin(angles: Array) -> tuple[Array, Array]:
    """Use a series for half the angle, since XLA's own functions take one number at a time on a CPU."""
    half = (angles - 2 * math.pi * jax.numpy.rint(angles * (0.5 / math.pi))) * 0.5
    square, cos, sin = half * half, 0.0, 0.0
    for order in reversed(range(SERIES_TERMS[angles.dtype.name])):
        cos = cos * square + (-1) ** order / math.factorial(2 * order)
        sin = sin * square + (-1) ** order / math.factorial(2 * order + 1)
    return cos * cos - sin * sin * square, 2 * cos * sin * half


@_cos_and_sin.defjvp
def _derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    cos, sin = _cos_and_sin(*primals)
    return (cos, sin), (-sin * tangents[0], cos * tangents[0])


def _phase(row: Row, size: int) -> tuple[Array, Array]:
    high, low = sign_factors(size // 2, row.moves.phase_masks, row.matrix.dtype)
    angles = matmul(high * row.phase_angles, low.T).ravel()
    return (np.cos(angles), np.sin(angles)) if library(angles) is np else _cos_and_sin(angles)


def _turned(state: Array, cos: Array, sin: Array) -> Array:
    real, imaginary = state.reshape(2, -1)
    return library(state).concatenate([cos * real - sin * imaginary, sin * real + cos * imaginary])


def _where_controlled(row: Row, changed: Array, otherwise: Array) -> Array:
    if row.moves.controls is None:
        return changed
    xp, (mask, values) = library(changed), row.moves.controls
    return xp.where(xp.arange(changed.size, dtype="int32") & mask == values, changed, otherwise)


def _multiplied(row: Row, matrix: Array, state: Array) -> Array:
    return _where_controlled(row, matmul(matrix, state.reshape(len(matrix), -1)).ravel(), state)


def _by_phase(row: Row, with_phase: Callable[..., Array], without: Callable[..., Array], *states: Array) -> Array:
    if row.moves.has_phase is None:
        return (without if row.phase_angles is None else with_phase)(*states)
    return choose(row.moves.has_phase, with_phase, without, *states)


def forward(state: Array, row: Row, move: Callable[[Array, Row], Array] = onward) -> Array:
    def without(state: Array) -> Array:
        return _multiplied(row, row.matrix, state)

    state = _by_phase(row, lambda state: without(_turned(state, *_phase(row, state.size))), without, state)
    return move(state, row)


def backward(states: tuple[Array, Array], row: Row) -> tuple[tuple[Array, Array], tuple[Array, Array | None]]:
    """Undoes a unitary step on the state and on its cotangent, and gives the gradients of the step's own numbers."""
    side, inverse = len(row.matrix), row.matrix.T

    def without(state: Array, cotangent: Array) -> Array:
        state = _multiplied(row, inverse, state)
        felt = _where_controlled(row, cotangent, 0)
        of_matrix = matmul(felt.reshape(side, -1), state.reshape(side, -1).T)
        of_angles = None if row.phase_angles is None else 0 * row.phase_angles
        return (state, _multiplied(row, inverse, cotangent)), (of_matrix, of_angles)

    def with_phase(state: Array, cotangent: Array) -> Array:
        (state, cotangent), (of_matrix, _) = without(state, cotangent)
        (real, imaginary), (of_real, of_imaginary) = state.reshape(2, -1), cotangent.reshape(2, -1)
        of_angles = signed_sums(of_imaginary * real - of_real * imaginary, row.moves.phase_masks)
        cos, sin = _phase(row, state.size)
        return (_turned(state, cos, -sin), _turned(cotangent, cos, -sin)), (of_matrix, of_angles)

    return _by_phase(row, with_phase, without, *back(row, *states))
