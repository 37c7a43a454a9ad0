"""Looks at the script's values without changing them: their leaves, kinds and shapes."""

import sys
from collections.abc import Callable, Hashable, Iterator
from types import FrameType
from typing import Any

from .frameworks import is_symbolic
from .records import Argument, Kind

# Containers longer than this are data, not a tree of parameters.
_WIDEST_TREE = 256
# Enough to tell "a few values" from "a new value each time".
MOST_DISTINCT = 9


def is_array(value: object) -> bool:
    kind = type(value)
    return hasattr(kind, "shape") and hasattr(kind, "dtype")


def is_tracer(value: object) -> bool:
    jax = sys.modules.get("jax")
    return (jax is not None and isinstance(value, jax.core.Tracer)) or is_symbolic(value)


def number_kind(value: Any) -> str | None:
    """'f', 'c' or 'i' for a number or an array of numbers."""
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
    if type(tree) is dict:
        return {key: map_leaves(change, value) for key, value in tree.items()}
    if type(tree) in (list, tuple):
        return type(tree)(map_leaves(change, value) for value in tree)
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return type(tree)(*(map_leaves(change, value) for value in tree))
    return change(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def is_numeric(tree: Any) -> bool:
    found = [leaf for leaf in leaves(tree) if leaf is not None]
    return bool(found) and all(is_array(leaf) or number_kind(leaf) for leaf in found)


def kind_of(value: Any) -> Kind:
    if is_array(value):
        from_numpy = type(value).__module__.startswith("numpy")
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
    if any(base.__module__.startswith("tensorcircuit") for base in type(value).__mro__):
        if hasattr(value, "_nqubits"):
            plain = getattr(value, "_d", 2) == 2 and getattr(value, "split", None) is None
            return Kind("circuit", f"{type(value).__name__ if plain else 'special'} {value._nqubits}")
        if type(value).__name__ == "optax_optimizer":
            return Kind("optimizer")
    if isinstance(value, Iterator):
        return Kind("iterator")
    return Kind("static" if isinstance(value, Hashable) else "other")


def data_in(frame: FrameType | None) -> dict[str, Kind]:
    """The numbers, arrays and circuits that a frame can name, also as attributes of the script's own objects."""
    named = frame.f_globals | dict(frame.f_locals) if frame else {}
    objects = {name: x for name, x in named.items() if type(x).__module__ == "__main__" and hasattr(x, "__dict__")}
    named |= {f"{name}.{attribute}": x for name, owner in objects.items() for attribute, x in vars(owner).items()}
    kinds = {name: kind_of(value) for name, value in named.items() if not name.startswith(("__", "."))}
    return {name: kind for name, kind in kinds.items() if kind.name not in ("static", "other")}


class ArgumentWatch:
    """Counts the distinct values that named arguments take; for arrays, their distinct shapes."""

    def __init__(self, arguments: dict[str, Argument]) -> None:
        self.arguments = arguments
        self.seen: dict[str, set[object]] = {}
        self.kept: list[object] = []  # so that an id is not used twice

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
