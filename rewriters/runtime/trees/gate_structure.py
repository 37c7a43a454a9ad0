"""Finds out which gates are diagonal or of low rank, when they are applied.

By the time of the contraction a gate may be traced, and an angle of zero would make it look simpler than its kind is.
So TensorCircuit's own function is asked for a few specimens, at other angles and on NumPy.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorcircuit as tc

from .execute import is_traced
from .simplify import Form, merged

ANGLES = ("theta", "phi", "alpha", "lbd")
# Enough to span the operators on one qubit.
SPECIMENS = 4
LARGEST_GATE_ELEMENTS = 2**12
# What cos(pi / 2) leaves in double precision, relative to the largest entry.
ZERO = 1e-15
# A singular value of at most this many roundings is zero.
ROUNDINGS = 8
# The largest condition number of a specimen.
STEEPEST = 100

_OWN_GATES = {id(x) for x in vars(tc.gates).values() if isinstance(x, tc.gates.GateF)}
_Frozen = tuple[bytes, str, tuple[int, ...]]


class _Name(str):
    """A node's name is all that its copies inherit, so the form travels with it."""

    form: Form | None = None


def form_of(node: Any) -> Form | None:
    form = getattr(node.name, "form", None)
    return form if form and form.shape == tuple(node.tensor.shape) else None


def _form_from(specimens: Any) -> Form:
    shape = specimens.shape[1:]
    entries = np.argwhere((abs(specimens) > ZERO * abs(specimens).max()).any(0)).T
    pairs = itertools.combinations(range(len(shape)), 2)
    tied = [(a, b) for a, b in pairs if shape[a] == shape[b] and np.array_equal(entries[a], entries[b])]
    ties = tuple(merged(len(shape), tied))
    for split in [(0, 2, 1, 3), (1, 3, 0, 2), (0, 3, 1, 2), (1, 2, 0, 3)] if len(shape) == 4 and not tied else []:
        rows = shape[split[0]] * shape[split[1]]
        matrix = np.moveaxis(specimens, 0, -1).transpose(*split, 4).reshape(rows, -1).astype(complex)
        vectors, values, _ = np.linalg.svd(np.hstack([matrix.real, matrix.imag]), full_matrices=False)
        rank = np.count_nonzero(values > ROUNDINGS * np.finfo(specimens.dtype).eps * values[0])
        if 2 * rank <= rows:
            return Form(shape, ties, split, tuple(map(tuple, vectors.T[:rank].tolist())))
    return Form(shape, ties)


def _frozen(value: Any) -> _Frozen | None:
    value = getattr(value, "tensor", value)
    if is_traced(value) or not hasattr(value, "dtype") or math.prod(value.shape) > LARGEST_GATE_ELEMENTS:
        return None
    array = np.asarray(value)
    is_plain = array.dtype.kind in "biufc" and np.isfinite(array).all() and array.any()
    return (array.tobytes(), array.dtype.str, array.shape) if is_plain else None


def _thawed(frozen: _Frozen) -> Any:
    array = np.frombuffer(frozen[0], frozen[1]).reshape(frozen[2])
    return array.astype(np.result_type(array, np.complex64))


@functools.lru_cache(1024)
def _form_of_matrix(matrix: _Frozen, shape: tuple[int, ...]) -> Form:
    return _form_from(_thawed(matrix).reshape(1, *shape))


@functools.lru_cache(1024)
def _form_of_kind(make: Any, angles: tuple[str, ...], matrices: tuple[tuple[str, _Frozen], ...], _: str) -> Form | None:
    draws = np.random.default_rng(0).uniform(0.3, 1.3, (SPECIMENS, len(angles))).tolist()
    fixed = {key: _thawed(matrix) for key, matrix in matrices}
    with tc.runtime_backend("numpy"):
        specimens = np.array([make(**dict(zip(angles, x, strict=True)), **fixed).tensor for x in draws])
    # A steep exponential looks like a projector here, and is none at a smaller angle.
    side = math.isqrt(specimens[0].size)
    is_mild = np.isfinite(specimens).all() and np.linalg.cond(specimens.reshape(-1, side, side)).max() < STEEPEST
    return _form_from(specimens) if is_mild else None


def _form(tensor: Any, make: Any, parameters: dict[str, Any]) -> Form | None:
    if id(make) in _OWN_GATES and make.n not in ("any", "su4"):
        angles = tuple(key for key in parameters if key in ANGLES)
        matrices = tuple((key, _frozen(x)) for key, x in parameters.items() if key not in (*ANGLES, "half"))
        is_known = all(matrix for _, matrix in matrices) and not any(np.ndim(parameters[key]) for key in angles)
        return _form_of_kind(make, angles, matrices, tc.dtypestr) if is_known else None
    matrix = _frozen(parameters.get("unitary") if make is tc.gates.any else tensor)
    return matrix and _form_of_matrix(matrix, tuple(tensor.shape))


def noting_forms(apply: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(apply)
    def apply_general_gate(circuit: Any, gate: Any, *qubits: int, name: Any = None, **options: Any) -> None:
        name, origin = _Name(name or ""), options.get("ir_dict") or {}
        is_dense = isinstance(gate, tc.gates.Gate) and not (options.get("mpo") or options.get("diagonal"))
        if is_dense and tc.backend.name in ("numpy", "jax") and gate.tensor.dtype != object:
            name.form = _form(gate.tensor, origin.get("gatef"), origin.get("parameters", {}))
        apply(circuit, gate, *qubits, name=name, **options)

    return apply_general_gate
