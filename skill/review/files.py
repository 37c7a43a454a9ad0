"""Finds the files to review, and reads the code of scripts and notebooks."""

import json
import json.decoder
import json.scanner
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...probes.project.candidate import LARGEST_SCRIPT_BYTES
from ...probes.project.notebook import LARGEST_NOTEBOOK_BYTES, python_of
from ...rewriters.source_text import Source

_NOT_THE_USERS = ("site-packages", "node_modules", "__pycache__")
_MARKS_OF_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")


class Unreadable(Exception):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class Position:
    line: int  # in the file
    cell: int | None = None  # counted from 1, with the cells of text
    cell_line: int | None = None


@dataclass(frozen=True)
class Code:
    source: bytes
    positions: list[Position] = field(default_factory=list)  # of each line, for a notebook
    broken_cells: list[Unreadable] = field(default_factory=list)

    def position(self, line: int) -> Position:
        return self.positions[line - 1] if self.positions else Position(line)

    @property
    def lines(self) -> list[str]:
        return Source(self.source).plain_lines


def files_in(path: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """Find the files to review under a path. A file that is named is always taken."""
    if not path.is_dir():
        yield path
        return
    for folder, inner, names in os.walk(path, onerror=on_error):
        inner[:] = sorted(x for x in inner if _is_users(Path(folder, x)))
        yield from (Path(folder, x) for x in sorted(names) if x.lower().endswith((".py", ".ipynb")) and x[0] != ".")


def _is_users(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / mark) for mark in _MARKS_OF_ENVIRONMENTS)
    return not (folder.name.startswith(".") or folder.name in _NOT_THE_USERS or is_environment)


def content_of(path: Path) -> bytes:
    limit = LARGEST_NOTEBOOK_BYTES if path.suffix.lower() == ".ipynb" else LARGEST_SCRIPT_BYTES
    try:
        if not path.is_file():
            raise Unreadable("It is no regular file, or a link that leads nowhere.")
        if path.stat().st_size > limit:
            raise Unreadable(f"It is larger than the limit of {limit:,} bytes. Move its data into a file of its own.")
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(f"It cannot be read: {error.strerror}.") from error


def code_of(path: Path, content: bytes) -> Code:
    if path.suffix.lower() == ".ipynb":
        return _notebook(content)
    try:
        Source(content)
    except (UnicodeError, LookupError) as error:
        raise Unreadable(f"It is not text in its encoding: {error}. Save it as UTF-8.") from error
    return Code(content)


class _Placed(str):
    """A string of a JSON document, which knows its line there."""

    line: int


def _parsed(text: str) -> Any:
    line, counted = 1, 0

    def read_string(whole: str, start: int, strict: bool) -> tuple[str, int]:
        nonlocal line, counted
        value, end = json.decoder.scanstring(whole, start, strict)  # type: ignore[attr-defined]
        line, counted = line + whole.count("\n", counted, start), start
        placed = _Placed(value)
        placed.line = line
        return placed, end

    decoder: Any = json.JSONDecoder()
    decoder.parse_string = read_string
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    return decoder.decode(text)


def _code_cells(content: bytes) -> Iterator[tuple[int, list[_Placed]]]:
    try:
        document = _parsed(content.decode("utf-8-sig"))
    except ValueError as error:
        raise Unreadable(f"It is not valid JSON: {error}. Repair it, or restore an earlier copy.") from error
    match document:
        case {"metadata": {"kernelspec": {"language": str(language)}}} if language.lower() != "python":
            return
        case {"cells": list(cells)}:
            for number, cell in enumerate(cells, 1):
                match cell:
                    case {"cell_type": "code", "source": _Placed() as text}:
                        yield number, [text]
                    case {"cell_type": "code", "source": list(parts)} if all(isinstance(x, str) for x in parts):
                        yield number, parts
        case _:
            raise Unreadable("It has no list of cells. Save it from Jupyter, in version 4 of the format.")


def _notebook(content: bytes) -> Code:
    source: list[str] = []
    positions: list[Position] = []
    broken = []
    for number, parts in _code_cells(content):
        lines = re.split(r"\r\n?|\n", "".join(parts))
        # Jupyter writes each line of a cell as a string, on a line of its own.
        places = [Position(parts[min(at, len(parts) - 1)].line, number, at + 1) for at in range(len(lines)) if parts]
        if sum(map(len, source)) + sum(map(len, lines)) > LARGEST_SCRIPT_BYTES:
            raise Unreadable(f"Its code is larger than the limit of {LARGEST_SCRIPT_BYTES:,} bytes. Split it.")
        try:
            python = (python_of("".join(parts)) or []) if parts else []
        except SyntaxError as error:
            place = places[min(error.lineno or 1, len(places)) - 1]
            broken.append(Unreadable(f"Cell {number}, line {place.cell_line}: {error.msg}. Fix that.", place.line))
            continue
        source, positions = source + python, positions + places[: len(python)]
    # Two lines come first, so that no comment in a cell is taken to name an encoding.
    text = "\n".join(["", "", *source])
    return Code(text.encode(errors="replace"), [Position(1), Position(1), *positions], broken)
