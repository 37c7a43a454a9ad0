"""Imports TensorCircuit, and leaves out SymPy, NetworkX and scipy.stats until it first uses them.

Only TensorCircuit's own modules get a stand-in. All other code imports these libraries as always.
"""

import builtins
import gc
import importlib
import sys
from typing import Any

# The names that TensorCircuit 1.11 takes from each while it is imported: for annotations, or to call them later.
_UNUSED_AT_IMPORT = {
    "sympy": {"Symbol", "Basic", "Expr"},
    "networkx": {"Graph"},
    "networkx.utils": {"UnionFind"},
    "scipy.stats": {"unitary_group"},
}

_import = builtins.__import__


class _Name:
    def __init__(self, module: str, name: str) -> None:
        self._module, self._name = module, name

    def _real(self) -> Any:
        return getattr(importlib.import_module(self._module), self._name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._real()(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # `typing` asks for these
            raise AttributeError(name)
        return getattr(self._real(), name)


class _Module:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if builtins.__import__ is _import_late and name in _UNUSED_AT_IMPORT[self._module]:
            return _Name(self._module, name)
        return getattr(importlib.import_module(self._module), name)


def _import_late(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    if name in _UNUSED_AT_IMPORT and name not in sys.modules and not level and (fromlist or "." not in name):
        is_ours = (globals or {}).get("__name__", "").startswith("tensorcircuit.")
        if is_ours and _UNUSED_AT_IMPORT[name].issuperset(fromlist or ()):
            return _Module(name)
    return _import(name, globals, locals, fromlist, level)


# Importing makes many objects and no garbage.
_collects = gc.isenabled()
gc.disable()
builtins.__import__ = _import_late
try:
    importlib.import_module("tensorcircuit")
finally:
    builtins.__import__ = _import
    gc.freeze()
    if _collects:
        gc.enable()
