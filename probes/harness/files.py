"""Reads back a file that the script wrote, as words and numbers."""

import dataclasses
import hashlib
import pickle
import sys
from pathlib import Path
from typing import Any

from .numbers import Numbers
from .records import Item
from .text import Line, Unrounder

# Larger text is compared by its digest.
LONGEST_TEXT = 50_000_000


def items_of_file(channel: str, path: str, numbers: Numbers, written: tuple[str, list[Line]]) -> list[Item]:
    """`written` is the text that was seen going into the file, and its lines before rounding."""
    with open(path, "rb") as file:
        start = file.read(1024)
    named = _named_values(path, start)
    if named is not None:
        return [numbers.of_tree(channel, value, name) for name, value in named]
    if b"\0" not in start and Path(path).stat().st_size <= LONGEST_TEXT:
        text = Path(path).read_bytes().decode(errors="backslashreplace")
        seen, lines = written
        lines = lines if seen and text.endswith(seen) else Unrounder().lines(text)
        before = Unrounder().lines(text.removesuffix(seen)) if seen and text.endswith(seen) else []
        return [numbers.add(channel, line.words, line.values, line.steps) for line in before + lines]
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return [dataclasses.replace(numbers.add(channel, digest), opaque=True)]


def _named_values(path: str, start: bytes) -> list[tuple[str, Any]] | None:
    """The contents of the binary formats that results are commonly kept in."""
    import numpy as np

    # Pickles are safe to load here: this very process wrote them.
    if start.startswith(b"\x93NUMPY"):
        return [("", np.load(path, allow_pickle=True))]
    if start.startswith(b"PK") and path.endswith(".npz"):
        with np.load(path, allow_pickle=True) as archive:
            return [(name, archive[name]) for name in sorted(archive.files)]
    if start.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        return _pickles(path)
    if start.startswith(b"\x89HDF") and (h5py := sys.modules.get("h5py")):
        named: list[tuple[str, Any]] = []
        with h5py.File(path) as file:
            file.visititems(
                lambda name, node: named.append(
                    (name, [dict(node.attrs), node[()] if isinstance(node, h5py.Dataset) else None])
                )
            )
            return [("", dict(file.attrs)), *named]
    if start.startswith(b"MATLAB") and (scipy_io := sys.modules.get("scipy.io")):
        return [pair for pair in scipy_io.loadmat(path).items() if not pair[0].startswith("__")]
    return None


def _pickles(path: str) -> list[tuple[str, Any]] | None:
    named = []
    with open(path, "rb") as file:
        while file.peek(1):
            try:
                named.append(("", pickle.load(file)))
            except (pickle.UnpicklingError, EOFError):
                return None
    return named
