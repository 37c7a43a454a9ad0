"""Collects the numbers of all outputs of a trial in one flat table."""

import inspect
from typing import Any

from ..containment import folder_copy
from ..observers.tensorflow_torch import by_value, framework_of
from ..protocol import UNREADABLE, Item
from ..values import is_array, number_kind

# A larger array is folded into this many weighted sums, each of which any change moves.
MOST_ELEMENTS = 1 << 20
# Values that are nested more deeply would exhaust the stack.
DEEPEST = 100
EXACT = -1.0  # in place of a step: an integer


class Numbers:
    """Each number has a step: its last printed digit, 0 if it is known in full, or EXACT."""

    def __init__(self) -> None:
        self.chunks: list[tuple[Any, Any]] = []
        self.count = 0

    def add(self, channel: str, text: str, values: Any = (), steps: Any = ()) -> Item:
        self.chunks.append((values, steps))
        self.count += len(values)
        return Item(channel, folder_copy.plain(text), self.count - len(values), self.count)

    def of_tree(self, channel: str, tree: Any, title: str = "") -> Item:
        """Add one item for a number, an array, or containers and objects of them."""
        import numpy as np

        words, values, steps = [title] if title else [], [np.empty(0)], [np.empty(0)]
        for part in _parts(tree, 0, {}):
            if isinstance(part, str):
                words.append(part)
                continue
            words.append(str(list(part.shape)))
            flat = _folded(np.ravel(part))
            words += ["complex"] if part.dtype.kind == "c" else []
            exact = flat.dtype.kind in "iub"
            values.append(flat.astype(complex).view(float) if part.dtype.kind == "c" else flat.astype(float))
            steps.append(np.full(values[-1].size, EXACT if exact else 0.0))
        return self.add(channel, " ".join(words), np.concatenate(values), np.concatenate(steps))

    def save(self, path: str) -> None:
        import numpy as np

        values, steps = (np.concatenate([[], *(chunk[side] for chunk in self.chunks)]) for side in (0, 1))
        np.savez(path, values=values, steps=steps)


def _folded(flat: Any) -> Any:
    """Fold a large array piece by piece, so that no copy of the whole is made."""
    import numpy as np

    if flat.size <= MOST_ELEMENTS:
        return flat
    sums, random = np.zeros(MOST_ELEMENTS, complex if flat.dtype.kind == "c" else float), np.random.default_rng(0)
    for start in range(0, flat.size, MOST_ELEMENTS):
        piece = flat[start : start + MOST_ELEMENTS]
        sums[: piece.size] += random.uniform(0.5, 1.5) * piece
    return sums


def _parts(tree: Any, depth: int, seen: dict[int, Any]) -> list[Any]:
    """List the arrays in a value, with the text around them. `seen` has the objects that were read already."""
    import numpy as np

    def parts_of(*values: Any) -> list[Any]:
        return [part for value in values for part in _parts(value, depth + 1, seen)]

    if hasattr(tree, "tocoo") and not isinstance(tree, type):  # a sparse matrix of SciPy
        matrix = tree.tocsr().sorted_indices()
        return parts_of(matrix.shape, matrix.indptr, matrix.indices, matrix.data)
    if number_kind(tree):
        return [by_value(tree) if framework_of(tree) else np.asarray(tree)]
    if is_array(tree) and hasattr(tree, "tolist"):
        tree = tree.tolist()
    if isinstance(tree, str | bytes | None):
        return [repr(tree)]
    if depth > DEEPEST:
        return [UNREADABLE]
    if isinstance(tree, dict):
        pairs = sorted(tree.items(), key=lambda pair: str(pair[0]))
        return [part for key, value in pairs for part in (f"{key}:", *parts_of(value))]
    if isinstance(tree, list | tuple):
        return parts_of(*tree)
    if isinstance(tree, set | frozenset):
        return sorted(map(repr, tree))
    if inspect.isroutine(tree) or inspect.isclass(tree) or hasattr(tree, "__wrapped__"):
        return ["function"]
    if id(tree) in seen:
        return ["again"]
    seen[id(tree)] = tree
    # What pickling would save. Unlike `__dict__`, it has the data of compiled classes, such as those of pandas.
    try:
        reduced = tree.__reduce_ex__(4)
    except TypeError:
        return [type(tree).__name__, UNREADABLE]
    state = [reduced] if isinstance(reduced, str) else [*reduced[1:3], *(list(x or ()) for x in reduced[3:5])]
    return [type(tree).__name__, *parts_of(*state)]
