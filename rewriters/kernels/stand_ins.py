"""Stand-ins for the libraries that TensorCircuit imports and seldom needs. Each loads when it is first used.

Only the importers below get a stand-in. All other code imports these libraries as always.
"""

import builtins
import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

_IMPORTERS = ("tensorcircuit.", "tensornetwork.", "jax.experimental.sparse.linalg.")
# The names that TensorCircuit 1.11 takes from each while it is imported: for annotations, or to call them later.
# Any other name loads the library.
_UNUSED_AT_IMPORT = {
    "graphviz": {"Graph"},
    "networkx": {"Graph"},
    "networkx.utils": {"UnionFind"},
    "optax": set(),
    "scipy.linalg": {"expm", "solve", "schur"},
    "scipy.optimize": {"minimize"},
    "scipy.sparse": {"coo_matrix", "csr_matrix", "issparse"},
    "scipy.sparse.csgraph": {"reverse_cuthill_mckee"},
    "scipy.sparse.linalg": {"lobpcg", "LinearOperator"},
    "scipy.spatial": {"KDTree"},
    "scipy.special": {"softmax", "expit", "ive", "jv"},
    "scipy.stats": {"unitary_group"},
    "sympy": {"Symbol", "Basic", "Expr"},
}

_import = builtins.__import__
_is_double_by_default = "JAX_ENABLE_X64" in os.environ


class _Name:
    def __init__(self, module: str, name: str) -> None:
        self._module, self._name = module, name

    def _real(self) -> Any:
        return getattr(importlib.import_module(self._module), self._name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._real()(*args, **kwargs)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self._real())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # `typing` asks for these
            raise AttributeError(name)
        return getattr(self._real(), name)


class _Module:
    """`import a.b` binds the package `a`, and promises `a.b`."""

    def __init__(self, bound: str, promised: str) -> None:
        self._bound, self._promised = bound, promised

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if builtins.__import__ is _import_late:
            if f"{self._promised}.".startswith(f"{self._bound}.{name}."):
                return _Module(f"{self._bound}.{name}", self._promised)
            if name in _UNUSED_AT_IMPORT.get(self._bound, ()):
                return _Name(self._bound, name)
        importlib.import_module(self._promised)
        return getattr(sys.modules[self._bound], name)


def _import_late(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    importer = (globals or {}).get("__name__", "")
    if f"{importer}.".startswith(_IMPORTERS) and name not in sys.modules:
        if name in _UNUSED_AT_IMPORT and not level:
            return _Module(name if fromlist else name.partition(".")[0], name)
        if (importer, name, fromlist) == ("tensorcircuit", "", ("cloud",)):
            return SimpleNamespace(cloud=_Module("tensorcircuit.cloud", "tensorcircuit.cloud"))
        # It imports JAX only to turn off double precision, which is off unless the environment says otherwise.
        if (importer, name, fromlist) == ("tensorcircuit.cons", "jax", ("config",)) and not _is_double_by_default:
            return SimpleNamespace(config=None)
    return _import(name, globals, locals, fromlist, level)


@contextlib.contextmanager
def standing_in() -> Iterator[None]:
    # Importing makes many objects and no garbage.
    collects = gc.isenabled()
    gc.disable()
    builtins.__import__ = _import_late
    try:
        yield
    finally:
        builtins.__import__ = _import
        gc.freeze()
        if collects:
            gc.enable()
