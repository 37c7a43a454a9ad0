"""Collects the numbers of everything that a trial lets out, in one flat table."""

from typing import Any

from . import mirror
from .frameworks import by_value, framework_of
from .records import Item
from .values import is_array, number_kind

# A larger array is folded into this many weighted sums, each of which any change moves.
MOST_ELEMENTS = 1 << 20
EXACT = -1.0  # in place of a step: an integer


class Numbers:
    """Each number has a step: its last printed digit, 0 if it is known in full, or EXACT."""

    def __init__(self) -> None:
        self.chunks: list[tuple[Any, Any]] = []
        self.count = 0

    def add(self, channel: str, text: str, values: Any = (), steps: Any = ()) -> Item:
        self.chunks.append((values, steps))
        self.count += len(values)
        return Item(channel, mirror.plain(text), self.count - len(values), self.count)

    def of_tree(self, channel: str, tree: Any, title: str = "") -> Item:
        """One item for a number, an array, or containers and objects of them."""
        import numpy as np

        words, values, steps = [title] if title else [], [np.empty(0)], [np.empty(0)]
        for part in _parts(tree, depth=0):
            if isinstance(part, str):
                words.append(part)
                continue
            words.append(str(list(part.shape)))
            flat = np.ravel(part).astype(complex).view(float) if part.dtype.kind == "c" else np.ravel(part)
            words += ["complex"] if part.dtype.kind == "c" else []
            exact = part.dtype.kind in "iub" and flat.size <= MOST_ELEMENTS
            values.append(_folded(flat.astype(float)))
            steps.append(np.full(values[-1].size, EXACT if exact else 0.0))
        return self.add(channel, " ".join(words), np.concatenate(values), np.concatenate(steps))

    def save(self, path: str) -> None:
        import numpy as np

        values, steps = (np.concatenate([[], *(chunk[side] for chunk in self.chunks)]) for side in (0, 1))
        np.savez(path, values=values, steps=steps)


def _folded(flat: Any) -> Any:
    import numpy as np

    if flat.size <= MOST_ELEMENTS:
        return flat
    weighted = flat * np.random.default_rng(0).uniform(0.5, 1.5, flat.size)
    return np.bincount(np.arange(flat.size) % MOST_ELEMENTS, weighted)


def _parts(tree: Any, depth: int) -> list[Any]:
    """The arrays in a value, with the text around them."""
    import numpy as np

    deepest = 12  # objects can refer to each other in a circle
    if number_kind(tree):
        return [by_value(tree) if framework_of(tree) else np.asarray(tree)]
    if is_array(tree) and hasattr(tree, "tolist"):
        tree = tree.tolist()
    if isinstance(tree, str | bytes | None) or depth > deepest:
        return [repr(tree) if depth <= deepest else "..."]
    if isinstance(tree, dict):
        pairs = sorted(tree.items(), key=lambda pair: str(pair[0]))
        return [part for key, value in pairs for part in (f"{key}:", *_parts(value, depth + 1))]
    if isinstance(tree, list | tuple):
        return [part for value in tree for part in _parts(value, depth + 1)]
    if isinstance(tree, set | frozenset):
        return sorted(map(repr, tree))
    if callable(tree):
        return ["function"]
    return [type(tree).__name__, *_parts(getattr(tree, "__dict__", repr(tree)), depth + 1)]
