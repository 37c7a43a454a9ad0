"""Makes other inputs for a replayed function, within the domain that the recorded inputs lie in.

A right rewrite may rely on a Hamiltonian being Hermitian, or on a state being normalized. So each input is matched
against the constraints below, and both the recorded value and the perturbed ones satisfy the first that fits.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

# The least and the largest size of a perturbation in each round. They are far from zero, where scripts often start.
SPANS = ((0.05, 0.35), (0.4, 0.9))
# A constraint holds if it does so to single precision.
TOLERANCE = 2e-5
# A positive number below one of these stays below it: an error rate of three Pauli channels, and a probability.
BOUNDS = (0.25, 1.0)

Draw = Callable[[tuple[int, ...]], Any]  # random numbers of a shape, from the span of one round
Perturb = Callable[[Draw], Any]


def input_rounds(recorded: list[Any]) -> list[list[Any]]:
    """Return the recorded inputs, with their constraints restored to double precision, and then the perturbed ones."""
    values = [x if x.dtype.kind not in "fc" else x.astype(np.result_type(x, float)) for x in recorded]
    domains = _kraus_operators(values) or [_domain(x) for x in values]
    random, rounds = np.random.default_rng(1), [[np.asarray(value) for value, _ in domains]]
    for low, high in SPANS:

        def draw(shape: tuple[int, ...], low: float = low, high: float = high) -> Any:
            return random.uniform(low, high, shape)

        rounds.append([np.asarray(perturb(draw)) for _, perturb in domains])
    return rounds


def _close(a: Any, b: Any) -> bool:
    return bool(np.abs(a - b).max() <= TOLERANCE * np.abs(b).max())


def _adjoint(x: Any) -> Any:
    return np.swapaxes(x, -1, -2).conj()


def _noise_like(x: Any, draw: Draw, shape: tuple[int, ...]) -> Any:
    """Real values stay real, whatever their dtype."""
    return draw(shape) + 1j * draw(shape) if x.imag.any() else draw(shape)


def _reflected(x: Any, direction: Any) -> Any:
    """Multiply from the right by the reflection along a column vector, which is a unitary."""
    return x - 2 * (x @ direction) @ _adjoint(direction) / np.linalg.norm(direction) ** 2


def _domain(x: Any) -> tuple[Any, Perturb]:
    if x.dtype.kind not in "fc" or not x.size or not np.isfinite(x).all():
        return x, lambda draw: x if x.dtype.kind not in "fc" else x + draw(x.shape)
    # Parameters that all start at one value would fit many constraints by accident.
    if x.size > 1 and (np.ptp(x.real) or x.imag.any()):
        side = round(x.size**0.5)
        shapes = [x.shape] if x.ndim > 1 else []
        if x.ndim > 2:  # a stack of Kraus operators, a tensor of an MPS, or a gate with a leg for each qubit
            shapes += [(-1, x.shape[-1]), (side, side)] if side**2 == x.size else [(-1, x.shape[-1])]
        if found := next(filter(None, (_matrix_domain(x.reshape(shape)) for shape in shapes)), None):
            exact, perturb = found
            return exact.reshape(x.shape), lambda draw: perturb(draw).reshape(x.shape)
    return (x.size > 1 and _vector_domain(x)) or (x, lambda draw: _perturbed_numbers(x, draw))


def _is_isometry(x: Any) -> bool:
    return _close(np.linalg.norm(x, axis=-2), 1) and _close(_adjoint(x) @ x, np.eye(x.shape[-1]))


def _nearest_isometry(x: Any) -> Any:
    for _ in range(2):  # each Newton-Schulz step doubles the number of right digits
        x = x @ (3 * np.eye(x.shape[-1]) - _adjoint(x) @ x) / 2
    return x


def _is_positive(x: Any) -> bool:
    try:
        np.linalg.cholesky(x + TOLERANCE * np.abs(x).max() * np.eye(x.shape[-1]))
    except np.linalg.LinAlgError:
        return False
    return True


def _matrix_domain(x: Any) -> tuple[Any, Perturb] | None:
    """Fit a constraint on the last two axes."""
    column, is_square = (x.shape[-1], 1), x.shape[-1] == x.shape[-2]
    if min(x.shape[-2:]) == 1:
        return None
    sign = next((sign for sign in (1, -1) if is_square and _close(_adjoint(x), sign * x)), 0)
    is_isometry = _is_isometry(x)
    x = _nearest_isometry(x) if is_isometry else x
    if not sign:
        return (x, lambda draw: _reflected(x, _noise_like(x, draw, column))) if is_isometry else None
    x = (x + sign * _adjoint(x)) / 2
    is_positive, trace = sign > 0 and _is_positive(x), np.trace(x, axis1=-2, axis2=-1)[..., None, None]
    x = x / trace if is_positive and _close(trace, 1) else x

    def rotated(draw: Draw) -> Any:
        """The spectrum stays, so a Pauli matrix, a projector or a density matrix remains one."""
        direction = _noise_like(x, draw, column)
        return sign * _reflected(_adjoint(_reflected(x, direction)), direction)

    def rescaled(draw: Draw) -> Any:
        scale = 1 + draw(column)
        return scale * x * scale.T

    def shifted(draw: Draw) -> Any:
        """Zeros stay, such as the missing edges of a graph."""
        noise = _noise_like(x, draw, x.shape)
        return x + (noise + sign * _adjoint(noise)) / 2 * (x != 0)

    if is_isometry or (is_positive and (_close(trace, 1) or _close(x @ x, x))):
        return x, rotated
    return x, rescaled if is_positive else shifted


def _kraus_operators(values: list[Any]) -> list[tuple[Any, Perturb]] | None:
    """Fit matrices that make a channel together. All get the same reflection."""
    matrices = [x for x in values if x.dtype.kind == "c" and x.ndim == 2]
    if len(matrices) < 2 or len({x.shape for x in matrices}) > 1 or not _is_isometry(np.concatenate(matrices)):
        return None
    exact = iter(np.split(_nearest_isometry(np.concatenate(matrices)), len(matrices)))
    direction = np.arange(1.0, matrices[0].shape[1] + 1)[:, None]

    def operator(x: Any) -> tuple[Any, Perturb]:
        return x, lambda _: _reflected(x, direction)

    return [operator(next(exact)) if any(x is matrix for matrix in matrices) else _domain(x) for x in values]


def _vector_domain(x: Any) -> tuple[Any, Perturb] | None:
    """Fit bits or spins, phases, normalized states and distributions: each row, each column, or the whole array."""
    is_real = x.dtype.kind == "f"
    if is_real and set(np.unique(x)) in ({0, 1}, {-1, 1}):
        return x, lambda _: np.roll(x, 1, axis=-1)
    if x.imag.any() and _close(np.abs(x), 1):
        return x / np.abs(x), lambda draw: x / np.abs(x) * np.exp(1j * draw(x.shape))
    for power in (1, 2) if is_real and x.min() >= 0 else (2,):
        for axis in (None, -1, 0):

            def norm(y: Any, power: int = power, axis: int | None = axis) -> Any:
                return (np.abs(y) ** power).sum(axis, keepdims=True) ** (1 / power)

            if _close(norm(x), 1):
                typical = np.mean(np.abs(x) ** power) ** (1 / power)
                return x / norm(x), lambda draw: (y := x + typical * _noise_like(x, draw, x.shape)) / norm(y)  # noqa: B023
    return None


def _perturbed_numbers(x: Any, draw: Draw) -> Any:
    """Positive numbers stay positive, rates and probabilities stay below their bound, and a grid stays ascending."""
    is_real = x.dtype.kind == "f"
    could_be_rates = is_real and x.min() >= 0 and (x.size == 1 or x.any())
    bound = next((bound for bound in BOUNDS if could_be_rates and x.max() < bound), None)
    is_grid = is_real and x.ndim == 1 and x.size > 2 and (np.diff(x) > 0).all()
    shape = () if is_grid else x.shape
    return x + draw(shape) if bound is None else (x + bound * draw(shape)) / 2
