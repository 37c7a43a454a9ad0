"""Loads the C++ library, and calls its functions on NumPy arrays or from traced JAX code."""

import contextlib
import ctypes
import functools
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ...arrays import Array, is_traced
from . import build

_FUNCTIONS = (
    "evolve evolve_adjoint evolve_tangent collapse overlaps eigenvalues "
    "expectations expectations_adjoint table_product coordinate_product"
).split()


class _Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("rank", ctypes.c_int64),
        ("item_bytes", ctypes.c_int64),
    )


def thread_count() -> int:
    """Return the number of CPUs that this process may use, or fewer if OMP_NUM_THREADS asks for fewer."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(cpus, int(wanted)) if wanted.isdecimal() and int(wanted) else cpus


class Library:
    """The engine for one precision and one instruction set."""

    def __init__(self, path: Path, real: str, instructions: str) -> None:
        self.real = np.dtype(real)
        self.complex = np.result_type(real, np.complex64)
        self.lane_bits = (build.INSTRUCTION_SETS[instructions][0] // self.real.itemsize).bit_length() - 1
        self._loaded = ctypes.CDLL(str(path))
        self._prefix = f"{__name__}.{path.stem}"
        self.set_threads(thread_count())
        for name in _FUNCTIONS:
            self._loaded_function(name).restype = ctypes.c_char_p
            handler = jax.ffi.pycapsule(getattr(self._loaded, f"xla_{name}"))
            jax.ffi.register_ffi_target(f"{self._prefix}.{name}", handler, platform="cpu")

    def _loaded_function(self, name: str) -> Any:
        return getattr(self._loaded, f"numpy_{name}")

    def set_threads(self, count: int) -> None:
        self._loaded.set_threads(count)

    def call(self, name: str, inputs: Sequence[Array], outputs: Sequence[tuple[int, Any]]) -> list[Array]:
        """Call a function of engine.cc. `outputs` has the length and the dtype of each for one member of the batch."""
        batch = np.broadcast_shapes(*(array.shape[:-1] for array in inputs))
        if any(map(is_traced, inputs)):
            shapes = [jax.ShapeDtypeStruct((*batch, size), dtype) for size, dtype in outputs]
            return list(jax.ffi.ffi_call(f"{self._prefix}.{name}", shapes)(*inputs))
        results = [np.empty((*batch, size), dtype) for size, dtype in outputs]
        arrays = [*map(np.ascontiguousarray, inputs), *results]
        described = [_Array(x.ctypes.data, (ctypes.c_int64 * x.ndim)(*x.shape), x.ndim, x.itemsize) for x in arrays]
        if error := self._loaded_function(name)((_Array * len(arrays))(*described), len(arrays)):
            raise (MemoryError if b"memory" in error else ValueError)(error.decode())
        return results


def _load(real: str, instructions: str) -> Library:
    """A cache may be read-only, or on a disk that runs no programs. Then the next one serves."""
    for path in build.all_cached(real, instructions):
        with contextlib.suppress(OSError):
            return Library(path, real, instructions)
    content = build.cached_or_compiled(real, instructions)
    for folder in build.caches():
        with contextlib.suppress(OSError):
            return Library(build.store(content, folder, real, instructions), real, instructions)
    with tempfile.TemporaryDirectory() as temporary:
        return Library(build.store(content, Path(temporary), real, instructions), real, instructions)


@functools.cache
def _say_once(message: str) -> None:
    print(message, file=sys.stderr)


@functools.cache
def _library(real: str, instructions: str) -> Library | None:
    try:
        return _load(real, instructions)
    except (build.BuildError, OSError) as error:
        _say_once(f"tc_runtime: circuits run on the slower XLA engine, since {error}. Install g++ or clang++.")
        return None


def library_for(dtype: Any) -> Library | None:
    """Return the engine for a precision, or None if it cannot be built here."""
    return _library(np.finfo(dtype).dtype.name, build.instruction_set())
