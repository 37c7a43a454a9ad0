"""Reads back the files that a script has left, as words and numbers. It runs after the script has ended."""

import dataclasses
import hashlib
import importlib.util
import pickle
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import user_frames
from ..determinism.random_names import without_dates
from ..protocol import Item
from .file_notes import LONGEST_TEXT_BY_LINE, FileNote
from .number_table import Numbers
from .printed_text import Line, Unrounder

# Larger text is compared by its digest.
LONGEST_TEXT = 50_000_000

_NUMBER = re.compile(rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
# With these, a library refuses a file that only looks like one of its own, or is cut short.
_UNREADABLE = (OSError, ValueError, EOFError, LookupError, TypeError, AttributeError, RuntimeError, ImportError)


def items_of_lines(channel: str, lines: list[Line], numbers: Numbers) -> list[Item]:
    return [numbers.add(channel, line.words, line.values, line.steps) for line in lines]


def items_of_file(channel: str, path: Path, numbers: Numbers, note: FileNote) -> list[Item]:
    with path.open("rb") as file:
        start = file.read(1024)
    try:
        if items := [numbers.of_tree(channel, value, name) for name, value in _named_values(path, start)]:
            return items
    except (*_UNREADABLE, pickle.UnpicklingError, zipfile.BadZipFile):
        start = b"\0"
    if b"\0" in start or path.stat().st_size > LONGEST_TEXT:
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
        return [dataclasses.replace(numbers.add(channel, digest.hexdigest()), opaque=True)]
    if path.stat().st_size > LONGEST_TEXT_BY_LINE:
        return [numbers.of_tree(channel, _long_text(path))]
    text = path.read_bytes().decode(errors="backslashreplace")
    if note.text and text.endswith(note.text) and without_dates(note.text) == note.text:
        return items_of_lines(channel, Unrounder().lines(text.removesuffix(note.text)) + note.lines, numbers)
    return items_of_lines(channel, Unrounder().lines(without_dates(text)), numbers)


def _long_text(path: Path) -> list[Any]:
    """Return a digest of the words, and all numbers as they are printed."""
    import numpy as np

    words, parts = hashlib.sha256(), []
    with path.open("rb") as file:
        while text := b"".join(file.readlines(1 << 20)):
            words.update(_NUMBER.sub(b"#", text).translate(None, b" \t"))
            parts.append(np.array(_NUMBER.findall(text), dtype=float))
    return [words.hexdigest(), np.concatenate(parts)]


def _named_values(path: Path, start: bytes) -> Iterator[tuple[str, Any]]:
    """Read the binary formats that results are commonly kept in. Yield nothing for any other."""
    import numpy as np

    # Pickles are safe to load here: the script wrote them, and this process is as confined as the script was.
    if start.startswith(b"\x93NUMPY"):
        if b"|O" not in start.partition(b"\n")[0]:
            yield "", np.asarray(np.load(path, mmap_mode="r"))
        else:
            with path.open("rb") as file:
                file.readline()
                yield "", _Unpickler(file).load()
    elif start.startswith(b"PK") and path.suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            for name in sorted(archive.namelist()):
                with archive.open(name) as member:
                    has_objects = b"|O" in member.readline()
                    member.seek(member.tell() if has_objects else 0)
                    value = _Unpickler(member).load() if has_objects else np.lib.format.read_array(member)
                    yield name.removesuffix(".npy"), value
    elif start.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        with path.open("rb") as file:
            while file.peek(1):
                yield "", _Unpickler(file).load()
    elif start.startswith(b"\x89HDF"):
        with importlib.import_module("h5py").File(path) as store:
            names: list[str] = []
            store.visit(names.append)
            yield "", dict(store.attrs)
            for name in names:
                yield name, [dict(store[name].attrs), store[name][()] if hasattr(store[name], "dtype") else None]
    elif start.startswith(b"MATLAB"):
        yield from (x for x in importlib.import_module("scipy.io").loadmat(path).items() if not x[0].startswith("__"))
    elif start.startswith(b"PAR1"):
        table = importlib.import_module("pyarrow.parquet").read_table(path)
        yield from ((name, table[name].to_numpy()) for name in table.column_names)


class _Unloaded:
    """Takes the place of an object of the user's, and holds all that the pickle says about it."""

    def __new__(cls, *args: Any, **kwargs: Any) -> "_Unloaded":
        made = super().__new__(cls)
        vars(made).update(arguments=[args, kwargs], items=[])
        return made

    def __setstate__(self, state: Any) -> None:
        vars(self)["state"] = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.append((key, value))

    def append(self, value: Any) -> None:
        vars(self)["items"].append(value)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Import only libraries, since importing the user's module would run it again."""
        package = module.partition(".")[0]
        spec = None if package.endswith("main__") or package == "tc_runtime" else importlib.util.find_spec(package)
        if package in sys.stdlib_module_names or (spec and user_frames.is_library(spec.origin or "site-packages")):
            return super().find_class(module, name)
        return type(name, (_Unloaded,), {})
