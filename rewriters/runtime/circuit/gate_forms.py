"""TensorCircuit's gates, each as A + B cos(rate x angle) + C sin(rate x angle) or a product of such."""

import dataclasses
import functools
from typing import Any

import numpy as np
import tensorcircuit as tc

# A constant that is further from unitary, such as a rounded one, is never undone by its adjoint.
EXACT = 1e-13

ONE, X, Y, Z = np.eye(2), np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])
LOW, HIGH = np.diag([1, 0]), np.diag([0, 1])


@dataclasses.dataclass(frozen=True, eq=False)
class Form:
    parts: Any  # A, B and C
    rate: float = 0.0
    unitary: bool = False
    # Of a diagonal gate: its phase is the angle times a sum of weighted products of Z on these of its qubits.
    phases: tuple[tuple[tuple[int, ...], float], ...] | None = None

    @functools.cached_property
    def for_complex_angle(self) -> "Form":
        return Form(self.parts, self.rate)


def is_close(left: Any, right: Any) -> bool:
    return bool(np.abs(left - right).max() < EXACT)


def _is_diagonal(matrix: Any) -> bool:
    return not (matrix - np.diag(matrix.diagonal())).any()


def _as_z_products(diagonal: Any) -> tuple[tuple[tuple[int, ...], float], ...]:
    count = len(diagonal).bit_length() - 1
    weights = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]]) / 2] * count) @ diagonal
    qubits = [tuple(q for q in range(count) if mask >> (count - 1 - q) & 1) for mask in range(len(diagonal))]
    return tuple((these, float(weight)) for these, weight in zip(qubits, weights, strict=True) if weight)


def fixed(matrix: Any) -> Form:
    unitary = is_close(matrix @ matrix.conj().T, np.eye(len(matrix)))
    phases = _as_z_products(np.angle(matrix.diagonal())) if unitary and _is_diagonal(matrix) else None
    return Form(np.array([matrix, 0 * matrix, 0 * matrix], complex), 0.0, unitary, phases)


def rotation(generator: Any, rate: float = 0.5) -> Form:
    """Return the form of exp(-i rate angle G), for a Hermitian G whose eigenvalues are among 0, 1 and -1."""
    moving = generator @ generator
    phases = _as_z_products(-rate * generator.diagonal().real) if _is_diagonal(generator) else None
    return Form(np.array([np.eye(len(moving)) - moving, moving, -1j * generator]), rate, True, phases)


@functools.lru_cache(maxsize=4096)
def of_matrix(entries: bytes, rate: float = 0.0) -> Form:
    """Return the form of a constant gate or, with a rate, of `exp1` of that matrix."""
    flat = np.frombuffer(entries, complex)
    matrix = flat.reshape(round(flat.size**0.5), -1)
    one = np.eye(len(matrix))
    if not rate:
        return fixed(matrix)
    if is_close(matrix, matrix.conj().T) and is_close(matrix @ matrix, one):
        return rotation(matrix, rate)
    return Form(np.array([0 * one, one, -1j * matrix]), rate)


def on_pair(matrix: Any, places: tuple[int, ...]) -> Any:
    """Return a matrix on these places of a pair of qubits as a 4 x 4 matrix."""
    one, swap = np.eye(2, dtype=int), [0, 2, 1, 3]
    if len(places) == 1:
        return np.kron(one, matrix) if places[0] else np.kron(matrix, one)
    return matrix[swap][:, swap] if places[0] else matrix


@functools.lru_cache(maxsize=4096)
def schmidt_rank(form: Form) -> int:
    """Bound, for all angles, the number of singular values that splitting a two-qubit gate gives."""
    parts = form.parts.reshape(3, 2, 2, 2, 2).swapaxes(2, 3).reshape(3, 4, 4)
    return int(min(np.linalg.matrix_rank(np.hstack(x), EXACT) for x in (parts, parts.swapaxes(1, 2))))


def _controlled(matrix: Any, on: Any = HIGH) -> Any:
    return np.kron(on, matrix) + np.kron(ONE - on, ONE)


_T = np.exp(0.25j * np.pi)
_MATRICES = {
    "i": ONE,
    "h": (X + Z) / np.sqrt(2),
    "s": np.diag([1, 1j]),
    "sd": np.diag([1, -1j]),
    "t": np.diag([1, _T]),
    "td": np.asarray(tc.gates.td.m, complex),  # TensorCircuit keeps this one rounded to single precision
    "wroot": np.array([[1, -_T], [1 / _T, 1]]) / np.sqrt(2),
    "swap": np.eye(4)[[0, 2, 1, 3]],
}
for _name, _pauli in {"x": X, "y": Y, "z": Z}.items():
    _MATRICES |= {_name: _pauli, f"c{_name}": _controlled(_pauli), f"o{_name}": _controlled(_pauli, LOW)}
FIXED = {"cnot" if name == "cx" else name: fixed(matrix) for name, matrix in _MATRICES.items()}
IDENTITIES = {1: FIXED["i"], 2: fixed(np.eye(4))}

# By gate, its factors in the order in which they act: the argument, the generator and the rate.
_FACTORS: dict[str, list[tuple[str, Any, float]]] = {
    "rx": [("theta", X, 0.5)],
    "ry": [("theta", Y, 0.5)],
    "rz": [("theta", Z, 0.5)],
    "phase": [("theta", -HIGH, 1.0)],
    "u": [("lbd", -HIGH, 1.0), ("theta", Y, 0.5), ("phi", -HIGH, 1.0)],
    "r": [("phi", -Z, 0.5), ("alpha", -Y, 0.5), ("theta", Z, 1.0), ("alpha", Y, 0.5), ("phi", Z, 0.5)],
}
_FACTORS |= {
    f"{prefix}{name}": [(argument, np.kron(on, generator), rate) for argument, generator, rate in factors]
    for name, factors in _FACTORS.items()
    for prefix, on in (("c", HIGH), ("o", LOW))
    if prefix == "c" or name in ("rx", "ry", "rz")
}
_FACTORS |= {f"r{2 * name}": [("theta", np.kron(p, p), 0.5)] for name, p in {"x": X, "y": Y, "z": Z}.items()}
_FACTORS["iswap"] = [("theta", -(np.kron(X, X) + np.kron(Y, Y)) / 2, np.pi / 2)]
ROTATIONS = {
    name: [(argument, rotation(generator, rate)) for argument, generator, rate in factors]
    for name, factors in _FACTORS.items()
}
# The angle of a gate that is given none; the others have 0, and rxx, ryy and rzz need one.
DEFAULT_ANGLES = {"iswap": 1.0, "rxx": None, "ryy": None, "rzz": None}

# The generators of su4, in the order of its angles.
SU4 = [np.kron(left, right).astype(complex) for left in (ONE, X, Y, Z) for right in (ONE, X, Y, Z)][1:]
