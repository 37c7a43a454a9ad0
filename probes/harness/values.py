"""Looks at the script's values without changing them: their leaves, kinds and shapes."""

import sys
import weakref
import zlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from types import FrameType, FunctionType
from typing import Any

from . import user_frames
from .observers.tensorflow_torch import is_symbolic
from .protocol import Argument, Kind

# Containers longer than this are data, not a tree of parameters.
_WIDEST_TREE = 256
# Enough to tell "a few values" from "a new value each time".
MOST_DISTINCT = 9
# Of an array, so many entries are compared to tell whether it has changed.
_MOST_COMPARED = 4096


def is_array(value: object) -> bool:
    kind = type(value)
    return hasattr(kind, "shape") and hasattr(kind, "dtype")


def is_tracer(value: object) -> bool:
    jax = sys.modules.get("jax")
    return (jax is not None and isinstance(value, jax.core.Tracer)) or is_symbolic(value)


def number_kind(value: Any) -> str | None:
    """Return 'f', 'c' or 'i' for real, complex or integer numbers and arrays, and None for anything else."""
    if is_array(value):
        name = str(value.dtype)
    elif isinstance(value, int | float | complex):
        name = type(value).__name__
    else:
        return None
    words = {"complex": "c", "float": "f", "int": "i", "bool": "i"}
    return next((kind for word, kind in words.items() if word in name), None)


def shape_of(value: Any) -> tuple[int, ...]:
    return tuple(value.shape) if is_array(value) else ()


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    """Change each leaf, in JAX's order: a dictionary then has the same order before and after a jit."""
    if type(tree) is dict:
        changed = {key: map_leaves(change, tree[key]) for key in sorted(tree, key=str)}
        return {key: changed[key] for key in tree}
    if type(tree) is OrderedDict:
        return OrderedDict((key, map_leaves(change, value)) for key, value in tree.items())
    if type(tree) in (list, tuple):
        return type(tree)(map_leaves(change, value) for value in tree)
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return type(tree)(*(map_leaves(change, value) for value in tree))
    return change(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def numbers_in(tree: Any) -> list[Any]:
    return [leaf for leaf in leaves(tree) if number_kind(leaf)]


def is_numeric(tree: Any) -> bool:
    found = [leaf for leaf in leaves(tree) if leaf is not None]
    return bool(found) and all(is_array(leaf) or number_kind(leaf) for leaf in found)


def kind_of(value: Any) -> Kind:
    if is_array(value):
        from_numpy = str(type(value).__module__).startswith("numpy")
        if from_numpy and not value.shape and number_kind(value) == "i":
            return Kind("int")
        return Kind("numpy" if from_numpy else "array", f"{value.dtype}{list(value.shape)}")
    if isinstance(value, float | complex):
        return Kind("float")
    if isinstance(value, int):
        return Kind("int")
    if isinstance(value, list | tuple | dict) and len(value) <= _WIDEST_TREE:
        found = [leaf for leaf in leaves(value) if leaf is not None]
        if is_numeric(value) and any(map(is_array, found)):
            return Kind("tree", " ".join(kind_of(leaf).detail for leaf in found))
        if found and all(map(number_kind, found)) and not isinstance(value, dict):
            return Kind("sequence", "hashable" if isinstance(value, tuple) else "")
        if not found and isinstance(value, tuple):  # the state of an optimizer that keeps none
            return Kind("tree")
    if any(str(base.__module__).startswith("tensorcircuit") for base in type(value).__mro__):
        if hasattr(value, "_nqubits"):
            plain = getattr(value, "_d", 2) == 2 and getattr(value, "split", None) is None
            return Kind("circuit", f"{type(value).__name__ if plain else 'special'} {value._nqubits}")
        if type(value).__name__ == "optax_optimizer":
            return Kind("optimizer")
    if isinstance(value, Iterator):
        return Kind("iterator")
    return Kind("static" if isinstance(value, Hashable) else "other")


def _is_users(kind: type) -> bool:
    # A module that importlib has loaded from a path may not be listed.
    module = sys.modules.get(kind.__module__)
    return module is None or not user_frames.is_library(getattr(module, "__file__", None) or __file__)


def data_in(frame: FrameType | None) -> dict[str, Kind]:
    """The numbers, arrays and circuits that a frame can name, also as attributes of the script's own objects."""
    named = frame.f_globals | dict(frame.f_locals) if frame else {}
    objects = {name: x for name, x in named.items() if _is_users(type(x)) and hasattr(x, "__dict__")}
    named |= {f"{name}.{attribute}": x for name, owner in objects.items() for attribute, x in vars(owner).items()}
    kinds = {name: kind_of(value) for name, value in named.items() if not name.startswith(("__", "."))}
    return {name: kind for name, kind in kinds.items() if kind.name not in ("static", "other")}


class _Identity:
    """Compares an object by identity, without keeping it alive."""

    def __init__(self, value: object) -> None:
        self.reference = weakref.ref(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.reference() is other.reference() is not None


def fingerprint(value: Any, depth: int = 4) -> object:
    """Return a fingerprint that is equal for equal values. One that could have changed unseen equals no other."""
    kind = type(value)
    if value is None or isinstance(value, int | float | complex | str | range):
        return kind, value
    if kind in (list, tuple, dict) and depth:
        items = list(value.items()) if kind is dict else value
        return len(value), [fingerprint(item, depth - 1) for item in items[:_WIDEST_TREE]]
    package = str(kind.__module__).partition(".")[0]
    if package == "numpy" and is_array(value) and number_kind(value):
        return kind_of(value), zlib.crc32(value.flat[:: 1 + value.size // _MOST_COMPARED].tobytes())
    if kind.__name__ == "ArrayImpl" and value.size <= _MOST_COMPARED and not value.is_deleted():
        return fingerprint(sys.modules["numpy"].asarray(value))
    if not kind.__weakrefoffset__:
        return object()
    if package in ("jax", "jaxlib") or kind is FunctionType:
        return _Identity(value)
    attributes = getattr(value, "__dict__", {})
    if "_nqubits" in attributes:
        return _Identity(value), len(attributes.get("_qir", attributes.get("_calls", ())))
    return (_Identity(value), fingerprint(attributes, depth - 1)) if _is_users(kind) and depth else object()


def type_of(value: Any) -> str:
    """Describe a value's type as a jit tells its arguments apart, where a Python number has a weak type."""

    def of_leaf(leaf: Any) -> str:
        if is_array(leaf):
            prefix = "weak_" if getattr(leaf, "weak_type", False) is True else ""
            return f"{prefix}{leaf.dtype}{list(leaf.shape)}"
        return f"weak_{type(leaf).__name__}[]" if number_kind(leaf) else "other[]"

    return " ".join(of_leaf(leaf).replace(" ", "") for leaf in sys.modules["jax"].tree.leaves(value))


class ArgumentWatch:
    """Counts the distinct values that named arguments take; for arrays, their distinct shapes."""

    def __init__(self, arguments: dict[str, Argument]) -> None:
        self.arguments = arguments
        self.seen: dict[str, set[object]] = {}
        self.kept: list[object] = []  # so that an id is not used twice
        self.marks: dict[str, object] = {}

    def see(self, named: dict[str, Any]) -> list[str]:
        """Note these values, and return the names whose value is new."""
        new = []
        for name, value in named.items():
            kind = kind_of(value)
            by_value = kind.name in ("float", "int") or isinstance(value, str)
            by_shape = kind.name in ("array", "numpy", "tree")
            mark = value if by_value else kind if by_shape else id(value)
            mark = repr(value) if kind.name == "sequence" else mark
            seen = self.seen.setdefault(name, set())
            if mark not in seen and len(seen) < MOST_DISTINCT:
                seen.add(mark)
                self.arguments.setdefault(name, Argument(kind)).distinct = len(seen)
                self.kept += [value] if kind.name == "static" else []
                new.append(name)
        return new

    def compare(self, marks: dict[str, object]) -> None:
        for name, mark in marks.items():
            argument = self.arguments[name]
            argument.constant = name not in self.marks or (argument.constant and mark == self.marks[name])
        self.marks |= marks

    def note_types(self, named: dict[str, Any]) -> None:
        for name, value in named.items():
            types = self.arguments[name].types
            if len(types) < MOST_DISTINCT and (found := type_of(value)) not in types:
                types.append(found)
