"""A Jupyter notebook as one script, and the way back from a changed script to the notebook."""

import ast
import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from ..harness.protocol import CELL_MARK

# With its outputs, which are not read.
LARGEST_NOTEBOOK_BYTES = 100_000_000

_MARK = re.compile(rf'(?m)^"{CELL_MARK}(\d+)"\n')
_CELL_MAGIC = re.compile(r"\s*%%(\w+).*\n?")
_WITH_PYTHON_BODY = ("time", "timeit", "capture", "prun")
_TIMED = re.compile(r"(\s*)(%(?:time|timeit|prun)(?:\s+-(?:[nrp] ?\d+|[tcqo]))*)\s+(.+)")
_SETTING = re.compile(r"%(?:set_)?env\s+(\w+)[= ]\s*(.*)")
_MAGIC = re.compile(r"(\s*)([%!?].*|[\w\s,.]+=\s*[%!].*|[\w.]+\?\??\s*|(?:pip|conda|cd|ls) .*)")
# These change what later cells mean, in ways that only IPython can carry out.
_NEEDS_IPYTHON = re.compile(r"%?cd\s|%(run|store|load|pylab|pushd)\b|[\w\s,.]+=\s*[%!]")
_UNDER, _FOR = "  # In the notebook, under ", "  # In the notebook: "


class NotebookError(Exception):
    """The message names the cause and the remedy."""


def _without_magic(line: str) -> str:
    if timed := _TIMED.fullmatch(line):
        return f"{timed[1]}{timed[3]}{_UNDER}{timed[2]}"
    if not (magic := _MAGIC.fullmatch(line)):
        return line
    setting = _SETTING.fullmatch(magic[2])
    code = f'__import__("os").environ[{setting[1]!r}] = {setting[2].strip()!r}' if setting else "pass"
    return f"{magic[1]}{code}{_FOR}{magic[2]}"


def python_of(cell: str) -> list[str] | None:
    """Translate a cell to Python line for line, or return None for another language. May raise SyntaxError."""
    lines = re.split(r"\r\n?|\n", cell)
    if (header := _CELL_MAGIC.match(cell)) and header[1] not in _WITH_PYTHON_BODY:
        return None
    # A line that starts with % may also continue an expression, so only those that fail are changed.
    while True:
        try:
            ast.parse("\n".join(lines))
            return lines
        except SyntaxError as error:
            at = min(error.lineno or 1, len(lines)) - 1
            if (plain := _without_magic(lines[at])) == lines[at]:
                raise
            lines[at] = plain


def _document(content: bytes) -> Any:
    import nbformat  # slow to import, and most commands never see a notebook

    try:
        # Without `nbformat.reads`, which also holds the outputs to the schema; only the code matters here.
        document = nbformat.reader.reads(content)
        language = document.metadata.get("kernelspec", {}).get("language", "python").lower()
        if document.nbformat != 4 or not all(x.cell_type and isinstance(x.source, str) for x in document.cells):
            raise TypeError
    except nbformat.reader.NotJSONError as error:
        raise NotebookError(
            f"it is not valid JSON: {error.__cause__}. Repair it, or restore an earlier copy"
        ) from error
    except (nbformat.ValidationError, ValueError, AttributeError, KeyError, TypeError) as error:
        raise NotebookError("it has no list of cells. Save it from Jupyter, in version 4 of the format") from error
    if language != "python":
        raise NotebookError(f"its language is {language}. Give a Python notebook")
    return document


def _cells(document: Any) -> Iterator[tuple[int, str]]:
    """Yield the number and the code of each Python cell. All cells count, from 1."""
    for number, cell in enumerate(document.cells, 1):
        try:
            lines = python_of(cell.source) if cell.cell_type == "code" else None
        except SyntaxError as error:
            raise NotebookError(f"cell {number}, line {error.lineno}: {error.msg}. Fix that") from error
        for at, line in enumerate(lines or [], 1):
            if _NEEDS_IPYTHON.match(magic := line.partition(_FOR)[2]):
                raise NotebookError(f"cell {number}, line {at}: {magic} needs IPython. Write it as Python")
        if lines is not None:
            yield number, "\n".join(lines)


def script_of(content: bytes) -> bytes:
    """Join a notebook's code into a script. A statement that no rule moves marks the start of each cell."""
    text = "".join(f'"{CELL_MARK}{number}"\n{code}\n' for number, code in _cells(_document(content)))
    return text.encode(errors="replace")


def cell_at(script: bytes, line: int) -> tuple[int, int]:
    """Return the cell that holds a line of the script, and the line's number there."""
    above = b"".join(script.splitlines(keepends=True)[:line]).decode()
    last = [*_MARK.finditer(above)][-1:]
    return (int(last[0][1]), max(1, above.count("\n", last[0].end()))) if last else (1, line)


def _restored(code: str, before: str) -> str:
    """Put a cell's magics back, except a timer that would now time part of a statement, or one in a function."""
    lines, headers = code.strip("\n").split("\n"), []
    for at, line in enumerate(lines):
        indentation = line[: len(line) - len(line.lstrip())]
        statement, _, timer = line.strip().partition(_UNDER)
        if (magic := line.partition(_FOR)[2]).startswith("%%"):
            headers.append(magic)
            lines[at] = "\0"
        elif magic:
            lines[at] = indentation + magic
        elif timer:
            lines[at] = indentation + statement
            with contextlib.suppress(SyntaxError):
                if ast.parse(statement) and (not indentation or line in before.split("\n")):
                    lines[at] = f"{indentation}{timer} {statement}"
    return "\n".join([*headers, *(line for line in lines if line != "\0")])


def with_script(content: bytes, script: bytes) -> dict[str, Any]:
    """Return the notebook with that code, as JSON data. A changed cell loses its old output, and all else stays."""
    import nbformat

    document = _document(content)
    _, *pieces = _MARK.split(script.decode())
    after = dict(zip(map(int, pieces[::2]), pieces[1::2], strict=True))
    for number, before in list(_cells(document)):
        if (code := after.get(number, "")).strip("\n") != before.strip("\n"):
            document.cells[number - 1].update(source=_restored(code, before), outputs=[], execution_count=None)
    return dict(json.loads(nbformat.v4.writes(document)))
