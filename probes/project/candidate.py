"""A version of the user's program."""

import ast
import dataclasses
import hashlib
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import UsageError
from ..harness.capture.notebook_cells import is_notebook
from . import notebook

# Far above any hand-written script; the source analysis would take minutes on more.
LARGEST_SCRIPT_BYTES = 1_000_000
# Python itself gives up not far beyond this. The source analysis takes some frames for each level.
DEEPEST_NESTING = 700
FRAMES_PER_LEVEL = 12


@dataclass(frozen=True)
class Candidate:
    """Other files are named by their paths from the script's folder."""

    script: Path  # where it runs from: its __file__, and the folder of its modules and data
    source: bytes  # of a notebook, its code
    files: dict[str, bytes] = field(default_factory=dict)  # the runtime and the trees that it brings
    modules: dict[str, bytes] = field(default_factory=dict)  # what runs in place of the user's own

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    def __hash__(self) -> int:
        return hash(self.source)

    @property
    def is_notebook(self) -> bool:
        return is_notebook(self.script.name)

    @property
    def copies(self) -> dict[str, str]:
        """By module, the optimized copy that the script loads in its place."""
        table = self.table_of_copies
        return ast.literal_eval(table) if table else {}

    @property
    def table_of_copies(self) -> ast.Dict | None:
        for statement in ast.parse(self.source).body if b"use_copies" in self.source else []:
            match statement:
                case ast.Expr(ast.Call(ast.Name(name), [ast.Dict() as table, *_])) if name.startswith("use_copies"):
                    texts = (getattr(x, "value", None) for x in table.keys + table.values)
                    return table if all(isinstance(text, str) for text in texts) else None
        return None

    def has(self, file: str) -> bool:
        return file == self.script.name or file in self.modules or (self.script.parent / file).is_file()

    def content_of(self, file: str) -> bytes:
        """Return the source of the script or of one of its modules."""
        known = self.modules | {self.script.name: self.source}
        return known[file] if file in known else (self.script.parent / file).read_bytes()

    def tree_of(self, file: str) -> ast.Module:
        return ast.parse(self.content_of(file))

    def can_change(self, module: str) -> bool:
        """Tell whether an optimized copy can be written beside a module."""
        return self.has(module) and os.access((self.script.parent / module).parent, os.W_OK)

    def with_contents(self, contents: dict[str, bytes]) -> "Candidate":
        modules = self.modules | contents
        return dataclasses.replace(self, source=modules.pop(self.script.name, self.source), modules=modules)

    def place(self, file: str, line: int) -> str:
        """Say in words where the user finds a line."""
        if file != self.script.name:
            return f"line {line} of {file}"
        if not self.is_notebook:
            return f"line {line}"
        cell, line = notebook.cell_at(self.source, line)
        return f"line {line} of cell {cell}"

    @classmethod
    def read(cls, path: Path) -> "Candidate":
        script = cls(path.parent.resolve() / path.name, _code_in(path))
        modules = {name: _code_in(path.parent / copy) for name, copy in script.copies.items()}
        return dataclasses.replace(script, modules=modules)


def _code_in(path: Path) -> bytes:
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Give the path of a Python script or a notebook.")
    try:
        if is_notebook(path.name):
            _check_size(path, path.stat().st_size, notebook.LARGEST_NOTEBOOK_BYTES, "Clear its outputs.")
            source = notebook.script_of(path.read_bytes())
            _check_size(path, len(source), LARGEST_SCRIPT_BYTES, "That is for its code; move data into a file.")
        else:
            _check_size(path, path.stat().st_size, LARGEST_SCRIPT_BYTES, "Move its data into a file that it loads.")
            source = path.read_bytes()
        compile(source, str(path), "exec", dont_inherit=True)
        _allow_for_depth(ast.parse(source))
    except (RecursionError, MemoryError) as error:  # Python's parser raises the second
        raise UsageError(
            f"{path} has an expression that nests more deeply than the limit of {DEEPEST_NESTING:,} levels, as a "
            "sum of that many terms does. Build it in a loop, or from a list."
        ) from error
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error
    except notebook.NotebookError as error:
        raise UsageError(f"{path}: {error}.") from error
    except SyntaxError as error:
        place = f"{path}, {Candidate(path, source).place(path.name, error.lineno)}" if error.lineno else path
        raise UsageError(f"{place}: {error.msg}. Fix that, so that Python can run the script.") from error
    return source


def _allow_for_depth(tree: ast.AST) -> None:
    """Raise Python's limit on recursion as far as the analysis of this tree needs it."""
    level, depth = [tree], 0
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        depth += 1
    if depth > DEEPEST_NESTING:
        raise RecursionError
    sys.setrecursionlimit(max(sys.getrecursionlimit(), FRAMES_PER_LEVEL * depth))


def _check_size(path: Path, size: int, limit: int, remedy: str) -> None:
    if size > limit:
        raise UsageError(f"{path} is larger than the limit of {limit:,} bytes. {remedy}")
